"""The sync state of each source."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from materialize_pipeline.warehouse.client import Warehouse


class SyncRow(Struct, frozen=True):
    source: str
    cursor: str = ""
    synced_at: datetime | None = None
    notes: tuple[str, ...] = ()
    error: str = ""
    is_git: bool = False
    manifest_version: int = 0
    """The version of the source's manifest in Postgres that the stored items include."""


class SourceStatus(Struct, frozen=True):
    """A row of `work_sources`."""

    source: str
    synced_at: datetime | None
    notes: list[str]
    error: str


def insert_syncs(warehouse: Warehouse, rows: Iterable[SyncRow]) -> None:
    warehouse.insert("syncs", rows)


def read_syncs(warehouse: Warehouse) -> dict[str, SyncRow]:
    return {row.source: row for row in warehouse.rows(SyncRow, "SELECT * FROM syncs FINAL")}


def read_sync(warehouse: Warehouse, source: str) -> SyncRow:
    rows = warehouse.rows(SyncRow, "SELECT * FROM syncs FINAL WHERE source = %(source)s", source=source)
    return rows[0] if rows else SyncRow(source)


def list_source_statuses(warehouse: Warehouse) -> list[SourceStatus]:
    return warehouse.rows(SourceStatus, "SELECT * FROM work_sources ORDER BY source")


def list_unsynced_sources(warehouse: Warehouse) -> list[str]:
    return warehouse.fetch_column(str, "SELECT source FROM work_sources WHERE synced_at IS NULL OR error != ''")
