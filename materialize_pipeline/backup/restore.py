"""Adds an archive's rows to the stores. The newer row always wins, so a restore loses nothing and can be repeated."""

import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched

import msgspec

from materialize_pipeline.backup.archive import Archive, OpenRows
from materialize_pipeline.backup.create import hold_stores
from materialize_pipeline.backup.upgrade import PostgresRows, upgrade_clickhouse_rows, upgrade_postgres_rows
from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.postgres import backup as postgres_backup
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SourceRank
from materialize_pipeline.sources.merge import SourceRecord, decode_records
from materialize_pipeline.sources.registry import find_missing_sources, list_registered_sources
from materialize_pipeline.steps.item_store import publish_records, refresh_nodes
from materialize_pipeline.steps.manifest import Manifests
from materialize_pipeline.steps.source_registry import repair_registry
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse import backup as warehouse_backup
from materialize_pipeline.warehouse.approvals import revoke_approvals
from materialize_pipeline.warehouse.items import ItemRow, get_items_version, iter_records
from materialize_pipeline.warehouse.state import GraphMarker
from materialize_pipeline.warehouse.syncs import SyncRow, insert_syncs, read_syncs

ITEMS_PER_BATCH = 1000

DERIVED_TABLES = ("units", "membership", "item_changes", "approvals", "state")
"""They describe one set of items, so they are restored only with it. Any table not named here is merged by key."""


def restore_settings_file(archive: Archive, settings: Settings) -> bool:
    """Write the archive's settings file if the home has none, and return whether it did."""
    if archive.manifest.settings is None or settings.config_file.exists():
        return False
    temporary_path = settings.config_file.with_name(f".{settings.config_file.name}.part")
    temporary_path.touch(mode=0o600)
    temporary_path.write_text(archive.manifest.settings, encoding="utf-8")
    temporary_path.replace(settings.config_file)
    return True


def restore_stores(archive: Archive, stores: Stores) -> None:
    """The graph is left due, because it may now lack items or overrides."""
    with hold_stores(stores):
        scratch_directory = stores.warehouse.temp_directory / "restore"
        shutil.rmtree(scratch_directory, ignore_errors=True)
        scratch_directory.mkdir()
        try:
            clickhouse_tables = upgrade_clickhouse_rows(archive, scratch_directory)
            # Postgres is first: after a crash, its manifests show that ClickHouse still lacks items.
            _restore_postgres(stores, upgrade_postgres_rows(archive, scratch_directory, stores.postgres_url))
            _restore_clickhouse(stores, clickhouse_tables)
        finally:
            shutil.rmtree(scratch_directory, ignore_errors=True)
    repair_registry(stores)


def _restore_postgres(stores: Stores, tables: Mapping[str, PostgresRows]) -> None:
    with stores.connect() as connection, postgres_backup.hold_merge_transaction(connection):
        for table in postgres_backup.list_tables(connection):
            if table in tables:
                with tables[table].open_rows() as rows:
                    postgres_backup.merge_table(connection, table, tables[table].columns, rows)


def _restore_clickhouse(stores: Stores, tables: Mapping[str, OpenRows]) -> None:
    """The order makes every crash recoverable: items follow what describes them, and cursors follow their items."""
    warehouse = stores.warehouse
    GraphMarker().write(warehouse)
    for table in sorted(tables.keys() - {*DERIVED_TABLES, "items", "syncs"}):
        with tables[table]() as rows:
            warehouse_backup.merge_table(warehouse, table, rows)
    stores.reconcile_user_settings()
    if get_items_version(warehouse):
        refresh_nodes(warehouse, stores.settings.graph)
        with tables["items"]() as rows:
            publish_records(warehouse, _iter_completed_items(stores, rows), stores.settings.graph)
    else:
        for table in filter(tables.__contains__, DERIVED_TABLES):
            with tables[table]() as rows:
                warehouse_backup.replace_table(warehouse, table, rows)
        GraphMarker().write(warehouse)
        revoke_approvals(warehouse, HoldReason.RESTORED, time.time())  # The archive lacks the holds that followed it.
        with tables["items"]() as rows:
            warehouse_backup.replace_table(warehouse, "items", rows)
    with tables["syncs"]() as rows:
        insert_syncs(warehouse, _select_sync_rows(stores, rows))


def _select_sync_rows(stores: Stores, lines: Iterable[bytes]) -> list[SyncRow]:
    """A source keeps its stored cursor, unless it has never synced, or is a deleted file that the archive has newer."""
    registered, stored_rows = list_registered_sources(stores.warehouse), read_syncs(stores.warehouse)
    missing_names = find_missing_sources(registered)

    def is_restored(row: SyncRow) -> bool:
        stored_row = stored_rows.get(row.source, SyncRow(row.source))
        is_deleted_file = row.source in missing_names and not row.is_git
        return not stored_row.synced_at or (is_deleted_file and row.manifest_version > stored_row.manifest_version)

    rows = map(msgspec.json.Decoder(SyncRow, strict=False).decode, lines)
    return [row for row in rows if row.source in registered and is_restored(row)]


def _iter_completed_items(stores: Stores, lines: Iterable[bytes]) -> Iterator[tuple[str, list[SourceRecord]]]:
    """Yield the id and all records of each item for which the archive has a record that the stores have lost.

    A repository or a service can have deleted an item since, so its records count only if its stored sync is behind.
    """
    warehouse = stores.warehouse
    registered, sync_rows, manifests = list_registered_sources(warehouse), read_syncs(warehouse), Manifests(stores)
    behind_names = {name for name in registered if manifests.is_ahead(sync_rows.get(name, SyncRow(name)))}
    item_rows = (row for row in map(msgspec.json.Decoder(ItemRow, strict=False).decode, lines) if not row.deleted)
    for batch in batched(item_rows, ITEMS_PER_BATCH, strict=False):
        stored = {row.item_id: row.text for row in iter_records(warehouse, [row.item_id for row in batch])}
        for row in batch:
            archived_records = [
                record
                for record in decode_records(row.records)
                if record.source in (registered if record.rank is SourceRank.FILE else behind_names)
            ]
            if records := _add_lost_records(decode_records(stored.get(row.item_id, "[]")), archived_records):
                yield row.item_id, records


def _add_lost_records(stored_records: list[SourceRecord], archived_records: list[SourceRecord]) -> list[SourceRecord]:
    """Return the merged records, or none if nothing is lost."""
    records = {record.source: record for record in stored_records}
    lost_records = [
        record
        for record in archived_records
        if record.source not in records
        or (record.version > records[record.source].version and record.digest != records[record.source].digest)
    ]
    if not lost_records:
        return []
    # A record that was synced again gets its version back, so that it does not override a later file's correction.
    resynced_records = [
        record for record in archived_records if record.digest == records.get(record.source, record).digest
    ]
    return list((records | {record.source: record for record in (*resynced_records, *lost_records)}).values())
