"""Brings an archive's rows to the current schemas: loads them into scratch tables, and runs the stores' migrations."""

from pathlib import Path
from typing import NamedTuple

from materialize_pipeline.backup.archive import (
    Archive,
    OpenRows,
    build_newer_release_error,
    get_clickhouse_member,
    get_postgres_member,
)
from materialize_pipeline.cache.postgres import schema as cache_schema
from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.postgres import backup as postgres_backup
from materialize_pipeline.postgres.schema import get_latest_version
from materialize_pipeline.warehouse import backup as warehouse_backup
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.schema import migrate_schema
from materialize_pipeline.warehouse.tables import TABLES


class PostgresRows(NamedTuple):
    columns: list[str]
    open_rows: OpenRows


def reject_newer_archive(archive: Archive, path: Path) -> None:
    manifest, clickhouse_version = archive.manifest, warehouse_backup.get_schema_version()
    if (
        manifest.postgres_version > get_latest_version()
        or manifest.cache_version > cache_schema.SCHEMA_VERSION
        or manifest.clickhouse_version > clickhouse_version
        # A new table needs no migration, and so no new version.
        or (manifest.clickhouse_version == clickhouse_version and manifest.clickhouse_tables.keys() - TABLES.keys())
    ):
        raise build_newer_release_error(path)


def upgrade_clickhouse_rows(archive: Archive, scratch_directory: Path) -> dict[str, OpenRows]:
    """Return each table's rows. The scratch tables are in an embedded engine of their own."""
    definitions = archive.manifest.clickhouse_tables
    tables = {table: archive.get_rows(get_clickhouse_member(table)) for table in definitions}
    if archive.manifest.clickhouse_version == warehouse_backup.get_schema_version():
        return tables
    warehouse = Warehouse(None, scratch_directory / "clickhouse")
    try:
        for table, open_rows in tables.items():
            warehouse_backup.create_table(warehouse, table, definitions[table])
            with open_rows() as rows:
                warehouse_backup.insert_lines(warehouse, table, rows)
        migrate_schema(warehouse)
        for table in TABLES:
            with (scratch_directory / table).open("wb") as file:
                warehouse_backup.dump_table(warehouse, table, file)
    finally:
        release_engine()
    return {table: _get_file_rows(scratch_directory / table) for table in TABLES}


def upgrade_postgres_rows(archive: Archive, scratch_directory: Path, postgres_url: str) -> dict[str, PostgresRows]:
    """Return each table's rows. The scratch tables are in a transaction that is rolled back."""
    tables = {
        table: PostgresRows(columns, archive.get_rows(get_postgres_member(table)))
        for table, columns in archive.manifest.postgres_tables.items()
    }
    if archive.manifest.postgres_version == get_latest_version():
        return tables
    with postgres_backup.open_scratch_schema(postgres_url, archive.manifest.postgres_version) as (connection, migrate):
        for table in list(filter(postgres_backup.is_migrated_table, tables)):
            columns, open_rows = tables.pop(table)
            with open_rows() as rows:
                postgres_backup.load_table(connection, table, columns, rows)
        migrate()
        for table, columns in postgres_backup.list_tables(connection).items():
            if postgres_backup.is_migrated_table(table):
                with (scratch_directory / table).open("wb") as file:
                    postgres_backup.dump_table(connection, table, columns, file)
                tables[table] = PostgresRows(columns, _get_file_rows(scratch_directory / table))
    return tables


def _get_file_rows(path: Path) -> OpenRows:
    return lambda: path.open("rb")
