"""Migrations of the ClickHouse schema. Each is idempotent, because a crash can interrupt it at any statement."""

from collections.abc import Callable

from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.tables import build_create_statement


def has_column(warehouse: Warehouse, table: str, column: str) -> bool:
    query = """SELECT count() FROM system.columns
        WHERE database = currentDatabase() AND table = %(table)s AND name = %(column)s"""
    return bool(warehouse.fetch_scalar(int, query, table=table, column=column))


def rebuild_table(warehouse: Warehouse, table: str, columns: str, expressions: str, *, final: bool = True) -> None:
    """Atomically replace `table` by one with its current definition, whose `columns` are filled by `expressions`.

    `final` drops replaced rows and tombstones.
    """
    new_table = f"{table}_stage"
    warehouse.execute(f"DROP TABLE IF EXISTS {new_table} SYNC")
    warehouse.execute(build_create_statement(table, new_table))
    source = f"{table} FINAL" if final else table
    warehouse.execute(f"INSERT INTO {new_table} ({columns}) SELECT {expressions} FROM {source}")
    warehouse.execute(f"EXCHANGE TABLES {table} AND {new_table}", written_table=table)
    warehouse.execute(f"DROP TABLE {new_table} SYNC")


def _add_sequences(warehouse: Warehouse) -> None:
    """Order answers and failures by a counter, store quotes as checksums, and version each source's manifest."""
    if has_column(warehouse, "answers", "quotes"):
        columns = "input_hash, model_version, is_llm, taxonomy, mix, themes, run_id, computed_at"
        expressions = f"{columns}, arrayMap(quote -> CRC32(quote), quotes), toUnixTimestamp64Milli(computed_at)"
        rebuild_table(warehouse, "answers", f"{columns}, quote_checksums, sequence", expressions)
    warehouse.execute("DROP TABLE IF EXISTS answers_stage SYNC")
    warehouse.execute(
        "ALTER TABLE failures ADD COLUMN IF NOT EXISTS sequence UInt64 DEFAULT toUnixTimestamp64Milli(failed_at)"
    )
    warehouse.execute("ALTER TABLE syncs ADD COLUMN IF NOT EXISTS manifest_version UInt64")


def _add_roles_and_active_days(warehouse: Warehouse) -> None:
    """Until the graph is rebuilt, every row is an author's, and its days are active days."""
    if not has_column(warehouse, "units", "active_days"):
        columns = """revision, work_unit_id, partition_key, title, epic, from_ts, to_ts, effort_days, effort_lines,
            priority, members, unsynced, links, evidence, evidence_items, evidence_quality, input_hash, stale_hash,
            decided_by, decided_mix, decided_themes, digest, version, deleted"""
        effort = "arrayMap(e -> (e.day, e.repo, e.author, e.is_bot, e.days, e.lines, 'author', e.days), effort)"
        # A tombstone can hold the highest revision, which must never be reused.
        rebuild_table(
            warehouse, "units", f"{columns}, effort, active_days", f"{columns}, {effort}, effort_days", final=False
        )
    warehouse.execute("DROP TABLE IF EXISTS units_stage SYNC")


MIGRATIONS: list[Callable[[Warehouse], None]] = [_add_sequences, _add_roles_and_active_days]
"""`MIGRATIONS[0]` upgrades schema version 1 to 2, and so on."""
