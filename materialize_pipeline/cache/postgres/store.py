"""The Postgres store: a read connection and a write connection, each behind a coalescer."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from itertools import batched
from typing import Self

from psycopg import AsyncConnection

from materialize_pipeline.cache.buckets import get_step_name, validate_bucket, validate_step
from materialize_pipeline.cache.coalescer import Coalescer
from materialize_pipeline.cache.errors import CacheClosedError, CacheError, CacheInputError, require_positive
from materialize_pipeline.cache.postgres import codec, deletes, reads, writes
from materialize_pipeline.cache.postgres.session import READER_SETTINGS, WRITER_SETTINGS, Session
from materialize_pipeline.cache.records import Document, EntityKind, Header, Removed, Source, Stats
from materialize_pipeline.cache.store import CacheStore

MAX_WRITES_PER_COMMIT = 1_024
CLOSE_TIMEOUT_SECONDS = 30
"""How long `close` waits for pending writes."""


class PostgresCache(CacheStore):
    """Use with `async with`, on one event loop at a time. A closed cache can be reopened.

    Single reads are coalesced for `window`, and one statement reads at most `batch_size` buckets. A hit refreshes
    access times that are older than `touch_granularity`. After a connection loss, a call retries for `reconnect_for`.
    """

    def __init__(
        self,
        url: str,
        *,
        window: timedelta = timedelta(0),
        batch_size: int = 256,
        touch_granularity: timedelta = timedelta(hours=1),
        reconnect_for: timedelta = timedelta(seconds=15),
    ) -> None:
        require_positive(batch_size=batch_size)
        _validate_durations(window=window, touch_granularity=touch_granularity, reconnect_for=reconnect_for)
        self._url, self._window, self._batch_size = url, window, batch_size
        self._touch_granularity, self._reconnect_timeout = touch_granularity, reconnect_for
        self._exit_stack: AsyncExitStack | None = None

    async def __aenter__(self) -> Self:
        if self._exit_stack:
            raise CacheError("The cache is already open.")
        self._reader = Session(self._url, READER_SETTINGS, self._reconnect_timeout)
        self._writer = Session(self._url, WRITER_SETTINGS, self._reconnect_timeout)
        self._source_coalescer, self._document_coalescer = (
            Coalescer(partial(self._read_entities, kind), self._batch_size, self._window.total_seconds())
            for kind in ("source", "document")
        )
        self._write_coalescer = Coalescer(self._commit_writes, MAX_WRITES_PER_COMMIT)
        await self._reader.open()
        self._exit_stack = stack = AsyncExitStack()
        # The callbacks run in reverse order: a session aborts its statement before its coalescer's task is cancelled.
        stack.push_async_callback(self._write_coalescer.close)
        stack.push_async_callback(self._writer.close)
        stack.push_async_callback(self._write_coalescer.drain, CLOSE_TIMEOUT_SECONDS)
        stack.push_async_callback(self._source_coalescer.close)
        stack.push_async_callback(self._document_coalescer.close)
        stack.push_async_callback(self._reader.close)
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Fail pending reads, commit pending writes, and disconnect."""
        stack, self._exit_stack = self._exit_stack, None
        if stack:
            await stack.aclose()

    async def get_sources(self, bucket: str) -> list[Source] | None:
        self._require_open()
        return codec.decode_sources(await self._source_coalescer.submit(validate_bucket(bucket)))

    async def get_documents(self, bucket: str) -> list[Document] | None:
        self._require_open()
        # Each caller decodes its own copy, so that callers that share a lookup do not share mutable payloads.
        return codec.decode_documents(await self._document_coalescer.submit(validate_bucket(bucket)))

    async def get_sources_many(
        self, buckets: Sequence[str], *, max_age: timedelta | None = None
    ) -> list[list[Source] | None]:
        _validate_durations(max_age=max_age)
        results = await self._read_entities("source", self._validate_request(buckets), max_age)
        return [codec.decode_sources(entities) for entities in results]

    async def get_documents_many(
        self, buckets: Sequence[str], *, max_age: timedelta | None = None
    ) -> list[list[Document] | None]:
        _validate_durations(max_age=max_age)
        results = await self._read_entities("document", self._validate_request(buckets), max_age)
        return [codec.decode_documents(entities) for entities in results]

    async def get_source_headers(self, buckets: Sequence[str]) -> list[Header | None]:
        return await self._read_in_batches(self._validate_request(buckets), partial(reads.read_headers, "source"))

    async def get_document_headers(self, buckets: Sequence[str]) -> list[Header | None]:
        return await self._read_in_batches(self._validate_request(buckets), partial(reads.read_headers, "document"))

    async def buckets_with_source(self, source_id: str) -> list[str]:
        """Return the source buckets that contain a source with id `source_id`."""
        self._require_open()
        return await self._reader.run(partial(reads.find_containing_buckets, "source", source_id))

    async def buckets_with_document(self, document_id: str) -> list[str]:
        """Return the document buckets that contain a document with id `document_id`."""
        self._require_open()
        return await self._reader.run(partial(reads.find_containing_buckets, "document", document_id))

    async def stats(self) -> Stats:
        self._require_open()
        return await self._reader.run(reads.read_stats)

    async def put_sources(self, bucket: str, sources: Iterable[Source]) -> None:
        await self.put_sources_many({bucket: sources})

    async def put_documents(self, bucket: str, documents: Iterable[Document]) -> None:
        await self.put_documents_many({bucket: documents})

    async def put_sources_many(self, buckets: Mapping[str, Iterable[Source]]) -> None:
        rows = {bucket: codec.encode_sources(sources) for bucket, sources in buckets.items()}
        await self._submit_write("source", rows)

    async def put_documents_many(self, buckets: Mapping[str, Iterable[Document]]) -> None:
        rows = {bucket: codec.encode_documents(documents) for bucket, documents in buckets.items()}
        await self._submit_write("document", rows)

    async def delete_buckets(self, buckets: Iterable[str]) -> None:
        await self._delete_target(deletes.build_bucket_target(self._validate_request(buckets)), dry_run=False)

    async def delete_by_source(self, *source_ids: str, dry_run: bool = False) -> Removed:
        """Delete the sources, the documents derived from them, and every bucket that contains any of these."""
        return await self._delete_target(deletes.build_source_target(source_ids), dry_run)

    async def clear(self, step: str, *, dry_run: bool = False) -> Removed:
        """Delete the buckets of `step`, for all of its configurations."""
        return await self._delete_target(deletes.build_step_target(validate_step(step)), dry_run)

    async def clear_all(self, *, dry_run: bool = False) -> Removed:
        return await self._delete_target(deletes.ALL_ROWS, dry_run)

    async def gc(
        self, unused_for: timedelta | None = None, *, step: str | None = None, dry_run: bool = False
    ) -> Removed:
        """Delete orphan entities and, if `unused_for` is set, the buckets not read or written for that long."""
        _validate_durations(unused_for=unused_for)
        target = deletes.build_gc_target(unused_for, None if step is None else validate_step(step))
        return await self._delete_target(target, dry_run)

    def _require_open(self) -> None:
        if not self._exit_stack:
            raise CacheClosedError("The cache is not open. Use it inside `async with`.")

    def _validate_request(self, buckets: Iterable[str]) -> list[str]:
        """Require an open cache and valid ids. An invalid id must not fail a statement that other callers share."""
        self._require_open()
        if isinstance(buckets, str):
            raise CacheInputError("buckets must be a list of buckets, got a single str.")
        return [validate_bucket(bucket) for bucket in buckets]

    async def _read_entities(
        self, kind: EntityKind, buckets: list[str], max_age: timedelta | None = None
    ) -> list[list[codec.StoredEntity] | None]:
        read_batch = partial(reads.read_entities, kind, max_age, self._touch_granularity)
        return await self._read_in_batches(buckets, read_batch)

    async def _read_in_batches[Value](
        self, buckets: list[str], read_batch: Callable[[list[str], AsyncConnection], Awaitable[dict[str, Value]]]
    ) -> list[Value | None]:
        values_by_bucket: dict[str, Value] = {}
        for batch in batched(dict.fromkeys(buckets), self._batch_size, strict=False):
            values_by_bucket |= await self._reader.run(partial(read_batch, list(batch)))
        return [values_by_bucket.get(bucket) for bucket in buckets]

    async def _submit_write(self, kind: EntityKind, entities_by_bucket: dict[str, list[codec.EntityRow]]) -> None:
        self._validate_request(entities_by_bucket)
        await self._write_coalescer.submit(writes.WriteRequest(kind, entities_by_bucket))

    async def _commit_writes(self, requests: list[writes.WriteRequest]) -> list[None]:
        if replaced_digests := await self._writer.run(partial(writes.write_buckets, requests)):
            with suppress(CacheError):  # The writes are committed, so a failed cleanup must not fail their callers.
                await self._writer.run(partial(deletes.try_delete_orphans, replaced_digests))
        return [None] * len(requests)

    async def _delete_target(self, target: deletes.DeletionTarget, dry_run: bool) -> Removed:
        # An empty write is a barrier: a pending write of a cancelled caller must not commit after this deletion.
        await self._submit_write("document", {})
        versions = await self._reader.run(partial(deletes.find_buckets, target))
        if dry_run:
            return Removed(dict(Counter(get_step_name(bucket) for bucket, _, _ in versions)))
        bucket_counts: Counter[str] = Counter()
        entity_count = 0
        for batch in batched(versions, deletes.MAX_STATEMENT_ROWS, strict=False):
            deleted_buckets, batch_entity_count = await self._writer.run(partial(deletes.delete_buckets, batch))
            bucket_counts.update(map(get_step_name, deleted_buckets))
            entity_count += batch_entity_count
        orphan_digests = await self._reader.run(partial(deletes.find_orphans, target))
        for digests in batched(orphan_digests, deletes.MAX_STATEMENT_ROWS, strict=False):
            entity_count += await self._writer.run(partial(deletes.delete_orphans, digests))
        return Removed(dict(bucket_counts), entity_count)


def _validate_durations(**durations: timedelta | None) -> None:
    for name, duration in durations.items():
        if duration is not None and not (isinstance(duration, timedelta) and duration >= timedelta(0)):
            raise CacheInputError(f"{name} must be a non-negative timedelta, got {duration!r}.")
