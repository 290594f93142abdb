"""ClickHouse's copy of the LLM usage."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from materialize_pipeline.domain.budget import UNATTENDED_RUN_PREFIX
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.warehouse.client import Warehouse

_SUMS = "sum(requests), sum(input_tokens), sum(output_tokens)"


def insert_usage(warehouse: Warehouse, rows: Iterable[Struct]) -> None:
    warehouse.insert("usage", rows)


def read_request_counts(warehouse: Warehouse) -> dict[tuple[str, str], int]:
    """Return the stored request count by run id and model."""
    rows = warehouse.rows(tuple[str, str, int], "SELECT run_id, model, requests FROM usage FINAL")
    return {(run_id, model): request_count for run_id, model, request_count in rows}


def read_run_usage(warehouse: Warehouse, run_ids: Collection[str]) -> TokenUsage:
    if not run_ids:
        return TokenUsage()
    query = f"SELECT {_SUMS} FROM llm_usage WHERE run_id IN %(run_ids)s"
    return TokenUsage(*warehouse.rows(tuple[int, int, int], query, run_ids=list(run_ids))[0])


def read_usage_by_model(warehouse: Warehouse) -> dict[str, TokenUsage]:
    query = f"SELECT model, {_SUMS} FROM llm_usage GROUP BY model ORDER BY model"
    return {model: TokenUsage(*sums) for model, *sums in warehouse.rows(tuple[str, int, int, int], query)}


def count_unattended_tokens_today(warehouse: Warehouse) -> int:
    """Return an upper bound: all tokens of each unattended run that recorded usage in the current UTC day."""
    query = """SELECT sum(input_tokens + output_tokens) FROM llm_usage
        WHERE startsWith(run_id, %(prefix)s) AND toDate(updated_at) = toDate(now('UTC'))"""
    return warehouse.fetch_scalar(int, query, prefix=UNATTENDED_RUN_PREFIX)
