"""Replaces buckets: one statement for a small write, or bounded statements in one transaction for a large one."""

from contextlib import nullcontext
from string.templatelib import Template

import msgspec
from msgspec import Struct
from psycopg import AsyncConnection
from psycopg.types.json import Json

from materialize_pipeline.cache.buckets import get_step_name
from materialize_pipeline.cache.packing import pack_groups
from materialize_pipeline.cache.postgres.codec import EntityRow
from materialize_pipeline.cache.postgres.locks import WRITE_LOCK_KEY
from materialize_pipeline.cache.records import EntityKind

MAX_STATEMENT_ROWS = 5_000
MAX_STATEMENT_BYTES = 8 * 2**20
"""A larger row is sent in a statement of its own."""

_JSON_BYTES_PER_DIGEST = 35


class WriteRequest(Struct, frozen=True, eq=False):
    """The buckets of one `put` call. Compared by identity, so that the coalescer never merges two requests."""

    kind: EntityKind
    entities_by_bucket: dict[str, list[EntityRow]]


class _BucketRow(Struct, frozen=True):
    bucket: str
    kind: EntityKind
    step: str
    members: list[str]

    @property
    def byte_count(self) -> int:
        return _JSON_BYTES_PER_DIGEST * len(self.members)


async def write_buckets(requests: list[WriteRequest], connection: AsyncConnection) -> list[str]:
    """Commit `requests` atomically; the last write to a bucket wins. Return the digests of the replaced members."""
    latest_contents = {
        (bucket, request.kind): entities
        for request in requests
        for bucket, entities in request.entities_by_bucket.items()
    }
    entities_by_digest = {entity.digest: entity for entities in latest_contents.values() for entity in entities}
    rows: list[EntityRow | _BucketRow] = [entities_by_digest[digest] for digest in sorted(entities_by_digest)]
    rows += [
        _BucketRow(bucket, kind, get_step_name(bucket), [entity.digest for entity in latest_contents[bucket, kind]])
        for bucket, kind in sorted(latest_contents)
    ]
    batches = pack_groups(
        rows, group_size=MAX_STATEMENT_ROWS, weight=lambda row: row.byte_count, max_weight=MAX_STATEMENT_BYTES
    )
    replaced_digests: list[str] = []
    async with connection.transaction() if len(batches) > 1 else nullcontext():
        for batch in batches:
            cursor = await connection.execute(_build_write_statement(batch), binary=True)
            replaced_digests += [digest for (digest,) in await cursor.fetchall()]
    return replaced_digests


def _build_write_statement(rows: list[EntityRow | _BucketRow]) -> Template:
    """Upsert `rows`, and select the digests that the replaced buckets no longer reference."""
    # msgspec encodes bytes as base64.
    entities = Json([row for row in rows if isinstance(row, EntityRow)], dumps=msgspec.json.encode)
    buckets = Json([row for row in rows if isinstance(row, _BucketRow)], dumps=msgspec.json.encode)
    # To prevent deadlocks, every writer acquires the write lock, then entity rows, then bucket rows, each in sorted
    # order. The count(*) conditions force the CTEs to run in that order.
    return t"""
        WITH write_lock AS MATERIALIZED (
            SELECT pg_advisory_xact_lock_shared({WRITE_LOCK_KEY})
        ), inserted_entities AS (
            INSERT INTO materialize_cache.entities (digest, id_digest, source_digest, body, vector)
            SELECT digest, id_digest, source_digest, decode(body, 'base64'), decode(vector, 'base64')
            FROM json_to_recordset({entities:b})
                 AS (digest uuid, id_digest uuid, source_digest uuid, body text, vector text)
            WHERE (SELECT count(*) FROM write_lock) = 1
            ON CONFLICT DO NOTHING RETURNING 1
        ), new_buckets AS MATERIALIZED (
            SELECT * FROM json_to_recordset({buckets:b}) AS (bucket text, kind text, step text, members uuid[])
        ), upserted_buckets AS (
            INSERT INTO materialize_cache.buckets (bucket, kind, step, size, members)
            SELECT bucket, kind, step, cardinality(members), members FROM new_buckets
            WHERE (SELECT count(*) FROM inserted_entities) >= 0
            ON CONFLICT (bucket, kind) DO UPDATE
            SET size = excluded.size, members = excluded.members, written_at = now(), last_accessed = now()
        )
        SELECT replaced.digest::text FROM new_buckets, LATERAL (
            SELECT members FROM materialize_cache.buckets
            WHERE bucket = new_buckets.bucket AND kind = new_buckets.kind LIMIT 1
        ) old_bucket, LATERAL (
            SELECT unnest(old_bucket.members) EXCEPT SELECT unnest(new_buckets.members)
        ) replaced (digest)"""
