"""The store interface: five abstract methods, and default bulk methods that are built on them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Sized
from datetime import timedelta

from materialize_pipeline.cache.errors import CacheError
from materialize_pipeline.cache.records import Document, Header, Source


class CacheStore(ABC):
    """Stores buckets of sources and buckets of documents.

    A read returns None for a miss, [] for a bucket that is known to be empty, or the bucket's entities in order. A bulk
    read returns one such result for each requested bucket, in request order. A write replaces one whole bucket, is
    stored when it returns, and modifies no other bucket.
    """

    @abstractmethod
    async def get_sources(self, bucket: str) -> list[Source] | None: ...

    @abstractmethod
    async def get_documents(self, bucket: str) -> list[Document] | None: ...

    @abstractmethod
    async def put_sources(self, bucket: str, sources: Iterable[Source]) -> None: ...

    @abstractmethod
    async def put_documents(self, bucket: str, documents: Iterable[Document]) -> None: ...

    @abstractmethod
    async def delete_buckets(self, buckets: Iterable[str]) -> None:
        """Delete `buckets`, for both sources and documents."""

    async def get_sources_many(
        self, buckets: Sequence[str], *, max_age: timedelta | None = None
    ) -> list[list[Source] | None]:
        """A bucket that was written more than `max_age` ago is a miss."""
        return await _read_unexpired(buckets, max_age, self.get_sources, self.get_source_headers)

    async def get_documents_many(
        self, buckets: Sequence[str], *, max_age: timedelta | None = None
    ) -> list[list[Document] | None]:
        """A bucket that was written more than `max_age` ago is a miss."""
        return await _read_unexpired(buckets, max_age, self.get_documents, self.get_document_headers)

    async def get_source_headers(self, buckets: Sequence[str]) -> list[Header | None]:
        return [_build_header(await self.get_sources(bucket)) for bucket in buckets]

    async def get_document_headers(self, buckets: Sequence[str]) -> list[Header | None]:
        return [_build_header(await self.get_documents(bucket)) for bucket in buckets]

    async def put_sources_many(self, buckets: Mapping[str, Iterable[Source]]) -> None:
        for bucket, sources in buckets.items():
            await self.put_sources(bucket, sources)

    async def put_documents_many(self, buckets: Mapping[str, Iterable[Document]]) -> None:
        for bucket, documents in buckets.items():
            await self.put_documents(bucket, documents)


def _build_header(entities: Sized | None) -> Header | None:
    return None if entities is None else Header(len(entities))


async def _read_unexpired[Entity](
    buckets: Sequence[str],
    max_age: timedelta | None,
    get_entities: Callable[[str], Awaitable[list[Entity] | None]],
    get_headers: Callable[[Sequence[str]], Awaitable[list[Header | None]]],
) -> list[list[Entity] | None]:
    if max_age is None:
        return [await get_entities(bucket) for bucket in buckets]
    return [
        await get_entities(bucket) if header and _is_fresh(header, max_age) else None
        for bucket, header in zip(buckets, await get_headers(buckets), strict=True)
    ]


def _is_fresh(header: Header, max_age: timedelta) -> bool:
    if header.age is None:
        raise CacheError("max_age requires a store whose headers have an age, but Header.age is None.")
    return header.age <= max_age
