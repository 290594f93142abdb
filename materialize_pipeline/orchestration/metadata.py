"""The metadata that the UI shows for each asset and each materialization."""

from collections import Counter
from collections.abc import Sequence

import dagster as dg
from msgspec.structs import astuple

from materialize_pipeline.analytics.effort_label import read_effort_label
from materialize_pipeline.analytics.selection import Selection
from materialize_pipeline.analytics.summary import read_summary
from materialize_pipeline.categorize.llm.cost import calculate_cost
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.settings import Settings
from materialize_pipeline.steps.chunk.results import PARTITION_STATUSES
from materialize_pipeline.steps.finalize import FinalizeResult
from materialize_pipeline.steps.sync import SyncResult
from materialize_pipeline.stores import Stores
from materialize_pipeline.text import format_mix
from materialize_pipeline.warehouse.answers import count_units_by_status
from materialize_pipeline.warehouse.columns import COLUMNS
from materialize_pipeline.warehouse.usage import read_run_usage, read_usage_by_model

type Metadata = dict[str, int | float | str]

ADD_SOURCE_HINT = (
    "To add a source, run `materialize-pipeline sync SOURCE`, or open the Launchpad of the job `sync` with "
    '`ops: {work_items: {config: {sources: ["."]}}}`. A source is a git clone or an export file, relative to the '
    "project directory, `github:OWNER/REPO` or `jira:PROJECT`."
)


def describe_view(view: str) -> dict[str, object]:
    schema = dg.TableSchema([dg.TableColumn(*column) for column in COLUMNS[view]])
    return {"dagster/table_name": view, "dagster/column_schema": schema}


def summarize_sync(results: Sequence[SyncResult]) -> Metadata:
    return {
        **({} if results else {"next step": ADD_SOURCE_HINT}),
        "sources": len(results),
        "changed": sum(result.changed_count for result in results),
        "removed": sum(result.removed_count for result in results),
    }


def describe_effort(stores: Stores) -> Metadata:
    return {"effort": read_effort_label(stores.warehouse).description}


def summarize_mix(stores: Stores) -> Metadata:
    summary = read_summary(stores.warehouse, stores.settings, Selection())
    mix = {theme: share for theme, share in summary.current.themes.items() if share}
    return {f"mix, by {summary.measure}": format_mix(mix), **describe_effort(stores)}


def summarize_membership(stores: Stores, result: FinalizeResult) -> Metadata:
    usage = read_run_usage(stores.warehouse, {chunk.run_id for chunk in result.chunks})
    return {
        "units": result.unit_count,
        "items": result.item_count,
        "chunks": len(result.chunks),
        **{status: sum(getattr(chunk, status) for chunk in result.chunks) for status in PARTITION_STATUSES},
        **summarize_usage(usage, stores.settings, "whole run"),
    }


def summarize_totals(stores: Stores) -> Metadata:
    unit_counts = Counter(dict.fromkeys(("ok", "pending", "failed"), 0))
    for status, _, unit_count in count_units_by_status(stores.warehouse):
        unit_counts[status] += unit_count
    usages = read_usage_by_model(stores.warehouse).values()
    usage = TokenUsage(*map(sum, zip(*map(astuple, usages), strict=True)))
    return {
        "units": unit_counts.total(),
        **{f"units, {status}": unit_count for status, unit_count in unit_counts.items()},
        **summarize_usage(usage, stores.settings, "all time"),
    }


def summarize_usage(usage: TokenUsage, settings: Settings, scope: str) -> Metadata:
    summary: Metadata = {
        f"LLM requests, {scope}": usage.requests,
        f"input tokens, {scope}": usage.input_tokens,
        f"output tokens, {scope}": usage.output_tokens,
    }
    if usage.requests:
        cost = calculate_cost(usage.input_tokens, usage.output_tokens, settings)
        summary[f"cost, {scope}"] = (
            "unknown: set llm.input_price and llm.output_price" if cost is None else round(cost, 4)
        )
    return summary


def format_summary(summary: Metadata) -> str:
    """Format `summary` for the log, as Dagster's CLI prints no metadata."""
    return "; ".join(f"{name}: {value}" for name, value in summary.items() if value) or "No change."
