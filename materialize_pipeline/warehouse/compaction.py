"""Deletes the rows that no view shows, once they outnumber the rest. An LLM's answers are never deleted."""

from materialize_pipeline.warehouse.answers import IS_UNRESOLVED_FAILURE
from materialize_pipeline.warehouse.client import Warehouse

MIN_GARBAGE_ROWS = 1000

_IS_REFERENCED = "input_hash IN (SELECT arrayJoin([input_hash, stale_hash]) FROM units FINAL)"
_IS_LATEST_LOCAL = """(input_hash, sequence) IN (
    SELECT input_hash, max(sequence) FROM answers WHERE NOT is_llm GROUP BY input_hash)"""
_IS_SELECTED = """model_version IN (
    SELECT arrayJoin(JSONExtractKeys(value, 'since')) FROM state FINAL WHERE key = 'categorizer')"""

_GARBAGE_CONDITIONS = {
    # The rows with the highest revision and version stay, because the next values are derived from them.
    "units": "deleted AND revision < (SELECT max(revision) FROM units) AND version < (SELECT max(version) FROM units)",
    "items": "deleted AND version < (SELECT max(version) FROM items)",
    "answers": f"NOT is_llm AND NOT ({_IS_REFERENCED} AND ({_IS_SELECTED} OR {_IS_LATEST_LOCAL}))",
    "approvals": f"NOT ({_IS_REFERENCED}) OR input_hash IN (SELECT input_hash FROM answers)",
    "chunks": "ifNull(finished_at < now() - INTERVAL 30 DAY, 1)",
    "failures": f"NOT ({_IS_REFERENCED}) OR NOT ({IS_UNRESOLVED_FAILURE})",
}


def purge_replaced_text(warehouse: Warehouse) -> None:
    """Delete the replaced versions of items and units now, which merges would otherwise delete eventually."""
    for table in "items", "units":
        warehouse.execute(f"OPTIMIZE TABLE {table} FINAL", written_table=table)


def compact_tables(warehouse: Warehouse, min_garbage: int = MIN_GARBAGE_ROWS, min_share: float = 0.5) -> None:
    """The caller must hold the items lock, and no chunk may be running."""
    for table, is_garbage in _GARBAGE_CONDITIONS.items():
        if warehouse.fetch_scalar(int, f"SELECT count() FROM {table}") < min_garbage:
            continue
        query = f"SELECT countIf({is_garbage}), count() FROM {table}"
        garbage_count, row_count = warehouse.rows(tuple[int, int], query)[0]
        if garbage_count >= max(min_garbage, row_count * min_share):
            with warehouse.create_staging_table(table) as staging_table:
                # Merge first, so that no row outlives the tombstone that hides it.
                warehouse.execute(f"OPTIMIZE TABLE {table} FINAL", written_table=table)
                warehouse.execute(f"INSERT INTO {staging_table} SELECT * FROM {table} WHERE NOT ({is_garbage})")
                warehouse.execute(f"EXCHANGE TABLES {table} AND {staging_table}")
