"""Deletes buckets and orphans: entities that no bucket references.

Candidates are selected without the write lock, then deleted in short transactions, so that writers block only briefly.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import batched
from string.templatelib import Template

from msgspec import Struct
from psycopg import AsyncConnection

from materialize_pipeline.cache.postgres.codec import compute_id_digest
from materialize_pipeline.cache.postgres.locks import WRITE_LOCK_KEY
from materialize_pipeline.cache.postgres.reads import build_containing_buckets_query

MAX_STATEMENT_ROWS = 1_000

type BucketVersion = tuple[str, str, datetime]
"""(bucket, kind, written_at), which identifies one write of a bucket."""

_SELECT_BUCKETS = t"SELECT bucket, kind, written_at FROM materialize_cache.buckets"
_IS_ORPHAN = t"NOT EXISTS (SELECT FROM materialize_cache.buckets WHERE members @> ARRAY[e.digest] OFFSET 0)"
_SELECT_ORPHANS = t"SELECT digest::text FROM materialize_cache.entities e WHERE {_IS_ORPHAN:q}"
_ACQUIRE_WRITE_LOCK = t"SELECT pg_advisory_xact_lock({WRITE_LOCK_KEY})"


class DeletionTarget(Struct, frozen=True, kw_only=True):
    """Queries that select the rows to delete. Entities that the deletion itself orphans are always deleted."""

    bucket_query: Template | None = None
    orphan_query: Template | None = None


ALL_ROWS = DeletionTarget(bucket_query=_SELECT_BUCKETS, orphan_query=_SELECT_ORPHANS)


def build_bucket_target(buckets: list[str]) -> DeletionTarget:
    return DeletionTarget(bucket_query=t"{_SELECT_BUCKETS:q} WHERE bucket = ANY({buckets}::text[])")


def build_step_target(step: str) -> DeletionTarget:
    return DeletionTarget(bucket_query=t"{_SELECT_BUCKETS:q} WHERE step = {step}")


def build_source_target(source_ids: Sequence[str]) -> DeletionTarget:
    source_digests = [compute_id_digest("source", source_id) for source_id in source_ids]
    is_derived = t"e.source_digest = ANY({source_digests}::uuid[])"
    return DeletionTarget(
        bucket_query=build_containing_buckets_query(is_derived), orphan_query=t"{_SELECT_ORPHANS:q} AND {is_derived:q}"
    )


def build_gc_target(unused_for: timedelta | None, step: str | None) -> DeletionTarget:
    if unused_for is None:
        return DeletionTarget(orphan_query=_SELECT_ORPHANS)
    # A read touches every entity of a bucket, so one old access time proves that the bucket was not read.
    bucket_query = t"""
        {_SELECT_BUCKETS:q}
        WHERE now() - last_accessed >= {unused_for} AND step = coalesce({step}, step) AND (
            size = 0 OR EXISTS (
                SELECT FROM unnest(members) AS member
                WHERE (SELECT now() - e.last_accessed FROM materialize_cache.entities e WHERE digest = member)
                      >= {unused_for}
            )
        )"""
    return DeletionTarget(bucket_query=bucket_query, orphan_query=_SELECT_ORPHANS)


async def find_buckets(target: DeletionTarget, connection: AsyncConnection) -> list[BucketVersion]:
    if target.bucket_query is None:
        return []
    return await (await connection.execute(target.bucket_query, binary=True)).fetchall()


async def find_orphans(target: DeletionTarget, connection: AsyncConnection) -> list[str]:
    if target.orphan_query is None:
        return []
    return [digest for (digest,) in await (await connection.execute(target.orphan_query)).fetchall()]


async def delete_buckets(versions: Sequence[BucketVersion], connection: AsyncConnection) -> tuple[list[str], int]:
    """Return the ids of the deleted buckets and the number of deleted entities.

    A bucket that was rewritten after it was selected has a different `written_at`, and is not deleted.
    """
    buckets, kinds, write_times = map(list, zip(*versions, strict=True))
    statement = t"""
        DELETE FROM materialize_cache.buckets
        WHERE bucket = ANY({buckets:b}) AND ((bucket, kind, written_at) IN (
            SELECT * FROM unnest({buckets:b}, {kinds:b}, {write_times:b})
        )) IS true
        RETURNING bucket, members::text[]"""
    async with connection.transaction():
        await connection.execute(_ACQUIRE_WRITE_LOCK)
        deleted_rows = await (await connection.execute(statement, binary=True)).fetchall()
        member_digests = list({digest for _, members in deleted_rows for digest in members})
        return [bucket for bucket, _ in deleted_rows], await _delete_orphans_under_lock(member_digests, connection)


async def delete_orphans(digests: Sequence[str], connection: AsyncConnection) -> int:
    """Delete the orphans among `digests`, and return their count."""
    async with connection.transaction():
        await connection.execute(_ACQUIRE_WRITE_LOCK)
        return await _delete_orphans_under_lock(digests, connection)


async def try_delete_orphans(digests: Sequence[str], connection: AsyncConnection) -> None:
    """Delete the orphans among `digests` if the write lock is free. Otherwise they remain until `gc`."""
    async with connection.transaction():
        cursor = await connection.execute(t"SELECT pg_try_advisory_xact_lock({WRITE_LOCK_KEY})")
        if await cursor.fetchone() == (True,):
            await _delete_orphans_under_lock(digests, connection)


async def _delete_orphans_under_lock(digests: Sequence[str], connection: AsyncConnection) -> int:
    deleted_count = 0
    for batch in batched(digests, MAX_STATEMENT_ROWS, strict=False):
        cursor = await connection.execute(
            t"DELETE FROM materialize_cache.entities e WHERE digest = ANY({list(batch):b}::uuid[]) AND {_IS_ORPHAN:q}"
        )
        deleted_count += cursor.rowcount
    return deleted_count
