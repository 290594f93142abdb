"""The output of `run`, apart from the summary."""

import msgspec

from materialize_pipeline.analytics.summary import Summary
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.report.formatting import build_usage_fields, format_usage
from materialize_pipeline.settings import Settings
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.answers import UnitCounts


def encode_run(
    counts: UnitCounts, usage: TokenUsage, summary: Summary, settings: Settings, *, run_id: str, model_version: str
) -> bytes:
    """Return the output of `run --json`."""
    fields = {
        "categorizer": settings.categorizer,
        "model_version": model_version,
        "run_id": run_id,
        "measure": summary.measure,
        "effort": summary.current.total,
        "effort_model": summary.effort_model,
        "mix": summary.current.themes,
        "uncategorized": summary.current.uncategorized,
    }
    return msgspec.json.encode(msgspec.to_builtins(counts) | build_usage_fields(usage, settings) | fields)


def render_run_totals(counts: UnitCounts, usage: TokenUsage, settings: Settings) -> str:
    optional_counts = {
        "reused": counts.reused,
        "overridden": counts.overridden,
        "pending": counts.pending,
        "failed": counts.failed,
    }
    parts = [f"{counts.categorized:,} categorized"]
    parts += [f"{count:,} {name}" for name, count in optional_counts.items() if count]
    if settings.model:
        return f"This run: {', '.join(parts)}. {format_usage(usage, settings)}."
    return f"This run: {', '.join(parts)}. To ask an LLM, or to --force its answers, name it with --model."


def render_unfinished_warning(counts: UnitCounts, settings: Settings) -> str:
    sentences = (
        [f"{format_count(counts.failed, 'unit')} failed: see `status` for the reasons."] if counts.failed else []
    )
    if (pending_count := counts.unfinished - counts.failed) > 0:
        budget = f" by the budget of {settings.max_tokens:,} tokens" if settings.max_tokens is not None else ""
        sentences.append(f"{format_count(pending_count, 'unit')} left pending{budget}.")
    return " ".join([*sentences, "The next run resumes."])
