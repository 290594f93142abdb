"""Initializes a new connection: applies session settings, checks the schema version and creates missing objects."""

from collections.abc import Mapping

from psycopg import AsyncConnection

from materialize_pipeline.cache.errors import CacheError
from materialize_pipeline.cache.postgres.locks import INSTALL_LOCK_KEY

SCHEMA_VERSION = 1
OBJECT_NAMES = [
    "buckets",
    "buckets_by_member",
    "buckets_by_step",
    "entities",
    "entities_by_id",
    "entities_by_source",
    "touch",
]


async def initialize_connection(connection: AsyncConnection, settings: Mapping[str, str]) -> None:
    """Apply `settings` and create any missing schema object. This is one statement if none is missing."""
    if await _apply_settings_and_plan_ddl(connection, settings):
        # Each statement commits separately: locking one table while waiting for the other could deadlock with a
        # reader. After a failure the caller closes the connection, which releases the advisory lock.
        await connection.execute(t"SELECT pg_advisory_lock({INSTALL_LOCK_KEY})")
        for statement in await _apply_settings_and_plan_ddl(connection, {}):
            await connection.execute(statement)
        await connection.execute(t"SELECT pg_advisory_unlock({INSTALL_LOCK_KEY})")


async def _apply_settings_and_plan_ddl(connection: AsyncConnection, settings: Mapping[str, str]) -> list[str]:
    """Return the statements that create the missing objects. `settings` are applied in the same round trip."""
    # The version is stored as the schema's comment, because a query on a version table fails if that table is missing.
    query = t"""
        SELECT to_regnamespace('materialize_cache') IS NOT NULL,
               obj_description(to_regnamespace('materialize_cache'), 'pg_namespace'),
               ARRAY(SELECT name FROM unnest({OBJECT_NAMES}::text[]) AS name
                     WHERE to_regclass('materialize_cache.' || name) IS NULL
                       AND to_regproc('materialize_cache.' || name) IS NULL),
               ARRAY(SELECT set_config(name, value, false)
                     FROM unnest({list(settings)}::text[], {list(settings.values())}::text[]) setting (name, value))"""
    [(schema_exists, version, missing_names, _)] = await (await connection.execute(query)).fetchall()
    if version not in (None, str(SCHEMA_VERSION)):
        raise CacheError(
            f"The cache has schema version {version!r}, but this release supports version {SCHEMA_VERSION}. "
            "Upgrade to the release that created it."
        )
    statements = [] if schema_exists else ["CREATE SCHEMA materialize_cache"]
    if version is None:
        statements.append(f"COMMENT ON SCHEMA materialize_cache IS '{SCHEMA_VERSION}'")
    if missing_names:
        from materialize_pipeline.cache.postgres.tables import iter_ddl_statements  # Defers importing SQLAlchemy.

        statements += [statement for name, statement in iter_ddl_statements() if name in missing_names]
    return statements
