"""Read statements. Each uses one snapshot, and none waits for a row lock or for the write lock."""

from datetime import timedelta
from string.templatelib import Template

from psycopg import AsyncConnection

from materialize_pipeline.cache.postgres.codec import StoredEntity, compute_id_digest
from materialize_pipeline.cache.records import EntityKind, Header, Stats, StepStats

# Payloads come from the plain SELECT, because touch() skips rows that another transaction has locked. OFFSET 0 keeps
# the join an index lookup, regardless of the table sizes at planning time. This statement is on the hot path and is not
# a template string, because psycopg caches the conversion of a plain query only.
_READ_ENTITIES = """
WITH hits AS MATERIALIZED (
    SELECT b.bucket, b.size, m.position, e.body, e.vector, m.digest,
           now() - coalesce(e.last_accessed, b.last_accessed) > %(touch_granularity)b AS needs_touch
    FROM materialize_cache.buckets b
    LEFT JOIN LATERAL (SELECT unnest(b.members), generate_series(1, b.size)) m (digest, position) ON true
    LEFT JOIN LATERAL (
        SELECT body, vector, last_accessed FROM materialize_cache.entities WHERE digest = m.digest OFFSET 0
    ) e ON true
    WHERE b.bucket = ANY(string_to_array(%(buckets)b, chr(10))) AND b.kind = %(kind)b
      AND (now() - b.written_at > %(max_age)b::interval) IS NOT true
)
SELECT bucket, size, body, vector FROM hits
WHERE (
    SELECT materialize_cache.touch(
        ARRAY(SELECT digest FROM hits WHERE needs_touch AND size > 0),
        ARRAY(SELECT bucket FROM hits WHERE needs_touch AND size = 0), %(kind)b
    ) FROM hits WHERE needs_touch LIMIT 1
) IS NOT false
ORDER BY position
"""

_READ_STEP_STATS = """
SELECT step, kind, count(*), count(*) FILTER (WHERE size = 0), sum(size), min(written_at), max(written_at)
FROM materialize_cache.buckets GROUP BY step, kind ORDER BY step, kind
"""

_READ_TOTALS = """
SELECT count(*),
       pg_total_relation_size('materialize_cache.entities') + pg_total_relation_size('materialize_cache.buckets')
FROM materialize_cache.entities
"""


async def read_entities(
    kind: EntityKind,
    max_age: timedelta | None,
    touch_granularity: timedelta,
    buckets: list[str],
    connection: AsyncConnection,
) -> dict[str, list[StoredEntity]]:
    """Return the entities of each hit among `buckets`, and refresh access times older than `touch_granularity`."""
    # psycopg adapts a string faster than an array, and a valid bucket id contains no newline.
    parameters = {
        "buckets": "\n".join(buckets),
        "kind": kind,
        "max_age": max_age,
        "touch_granularity": touch_granularity,
    }
    cursor = await connection.execute(_READ_ENTITIES, parameters, binary=True)
    entities_by_bucket: dict[str, list[StoredEntity]] = {}
    incomplete_buckets = set()
    for bucket, entity_count, body, vector in await cursor.fetchall():
        entities = entities_by_bucket.setdefault(bucket, [])
        if body is not None:
            entities.append((body, vector))
        elif entity_count:
            incomplete_buckets.add(bucket)
    # A bucket with a missing entity row, for example after a manual DELETE, is a miss and never a partial result.
    for bucket in incomplete_buckets:
        del entities_by_bucket[bucket]
    return entities_by_bucket


async def read_headers(kind: EntityKind, buckets: list[str], connection: AsyncConnection) -> dict[str, Header]:
    query = t"""
        SELECT bucket, size, now() - written_at FROM materialize_cache.buckets
        WHERE bucket = ANY({buckets:b}) AND kind = {kind:b}"""
    cursor = await connection.execute(query, binary=True)
    return {bucket: Header(size, age) for bucket, size, age in await cursor.fetchall()}


def build_containing_buckets_query(entity_condition: Template) -> Template:
    """Select (bucket, kind, written_at) of each bucket that contains an entity `e` matching `entity_condition`."""
    return t"""
        SELECT DISTINCT b.* FROM materialize_cache.entities e, LATERAL (
            SELECT bucket, kind, written_at FROM materialize_cache.buckets WHERE members @> ARRAY[e.digest] OFFSET 0
        ) b
        WHERE {entity_condition:q}"""


async def find_containing_buckets(kind: EntityKind, entity_id: str, connection: AsyncConnection) -> list[str]:
    id_digest = compute_id_digest(kind, entity_id)
    cursor = await connection.execute(build_containing_buckets_query(t"e.id_digest = {id_digest}::uuid"))
    return sorted(bucket for bucket, _, _ in await cursor.fetchall())


async def read_stats(connection: AsyncConnection) -> Stats:
    step_rows = await (await connection.execute(_READ_STEP_STATS, binary=True)).fetchall()
    [(entity_count, disk_bytes)] = await (await connection.execute(_READ_TOTALS)).fetchall()
    return Stats([StepStats(*row) for row in step_rows], entity_count, disk_bytes)
