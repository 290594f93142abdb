"""The output of the `cache` commands."""

from datetime import UTC

from materialize_pipeline.cache import Removed, Stats
from materialize_pipeline.report.tables import render_table
from materialize_pipeline.text import format_count

_HEADERS = ("Step", "Holds", "Buckets", "Empty", "Entities", "Last written (UTC)")


def render_cache_stats(stats: Stats) -> str:
    if not stats.steps and not stats.entities:
        return "The cache is empty."
    rows = [
        (
            step.step,
            f"{step.kind}s",
            *(f"{count:,}" for count in (step.buckets, step.empty_buckets, step.entities)),
            f"{step.last_written.astimezone(UTC):%Y-%m-%d %H:%M}",
        )
        for step in stats.steps
    ]
    table = render_table(_HEADERS, rows, right_aligned=range(2, len(_HEADERS)))
    entities = format_count(stats.entities, "distinct entity", "distinct entities")
    return f"{table}\n\n{entities}, {stats.disk_bytes / 1e6:,.1f} MB on disk."


def format_bucket_counts(removed: Removed) -> str:
    """Return `3 buckets (llm: 2, pages: 1)`."""
    step_counts = ", ".join(f"{step}: {count:,}" for step, count in sorted(removed.steps.items()))
    return format_count(removed.buckets, "bucket") + (f" ({step_counts})" if step_counts else "")


def render_deletion(removed: Removed) -> str:
    return f"Deleted {format_bucket_counts(removed)} and {format_count(removed.entities, 'entity', 'entities')}."
