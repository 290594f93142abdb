"""Writes an archive while other processes use the stores."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import tomlkit

from materialize_pipeline.backup import archive
from materialize_pipeline.cache.postgres import schema as cache_schema
from materialize_pipeline.errors import InputError
from materialize_pipeline.postgres import backup as postgres_backup
from materialize_pipeline.postgres.locks import LockKind, hold_lock
from materialize_pipeline.postgres.schema import get_latest_version
from materialize_pipeline.settings import Settings
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse import backup as warehouse_backup
from materialize_pipeline.warehouse.tables import TABLES

_LOCATION_KEYS = ("home", "postgres_url", "clickhouse_url")


def create_backup(stores: Stores, path: Path) -> None:
    """Chunks keep writing meanwhile. Every answer that had arrived at the start is in the archive."""
    with archive.create_zip_file(path) as zip_file, hold_stores(stores):
        # `state` is first, because its markers describe rows that were written before them.
        for table in sorted(TABLES, key=lambda table: table != "state"):
            with archive.create_member(zip_file, archive.get_clickhouse_member(table)) as file:
                warehouse_backup.dump_table(stores.warehouse, table, file)
        # One snapshot has each answer either in the cache or as an open provider batch.
        with stores.connect() as connection, postgres_backup.hold_snapshot(connection):
            postgres_tables = postgres_backup.list_tables(connection)
            for table, columns in postgres_tables.items():
                with archive.create_member(zip_file, archive.get_postgres_member(table)) as file:
                    postgres_backup.dump_table(connection, table, columns, file)
        state_member = archive.get_clickhouse_member("state")
        if not any(member.file_size for member in zip_file.infolist() if member.filename != state_member):
            raise InputError(f"The stores of {stores.settings.home_directory} are empty, so {path} was not written.")
        manifest = archive.Manifest(
            format_version=archive.FORMAT_VERSION,
            created_at=datetime.now(UTC),
            clickhouse_version=warehouse_backup.get_schema_version(),
            clickhouse_tables=TABLES,
            postgres_version=get_latest_version(),
            cache_version=cache_schema.SCHEMA_VERSION,
            postgres_tables=postgres_tables,
            settings=_read_portable_settings(stores.settings),
        )
        zip_file.writestr(archive.MANIFEST_MEMBER, msgspec.json.encode(manifest))


@contextmanager
def hold_stores(stores: Stores) -> Iterator[None]:
    """Create any missing table, and exclude every writer of the items, the graph and membership."""

    async def create_cache_tables() -> None:
        async with stores.open_cache() as cache:
            await cache.stats()

    asyncio.run(create_cache_tables())
    with stores.lock_items(), hold_lock(stores.postgres_url, LockKind.MEMBERSHIP):
        yield


def _read_portable_settings(settings: Settings) -> str | None:
    """The stores' URLs contain passwords, and would point a restore at the original stores."""
    if not settings.config_file.is_file():
        return None
    document = tomlkit.parse(settings.config_file.read_text(encoding="utf-8-sig"))
    for key in _LOCATION_KEYS:
        document.pop(key, None)
    return document.as_string()
