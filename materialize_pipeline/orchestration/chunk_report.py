"""What a run over partitions reports: what it did and spent, what it left and why, and how to go on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from materialize_pipeline.domain.budget import is_unattended
from materialize_pipeline.domain.model_versions import get_model_name
from materialize_pipeline.domain.taxonomy import sum_by_theme
from materialize_pipeline.orchestration.failures import UnitsFailedError
from materialize_pipeline.orchestration.metadata import Metadata, format_summary, summarize_usage
from materialize_pipeline.steps.chunk.processor import OUTSIDE_WINDOW
from materialize_pipeline.steps.chunk.results import PARTITION_STATUSES, PartitionResult
from materialize_pipeline.stores import Stores
from materialize_pipeline.text import format_count, format_mix, format_names, sanitize_line
from materialize_pipeline.warehouse.usage import read_run_usage

MAX_LISTED_REASONS = 10


def report_results(
    context: dg.OpExecutionContext, stores: Stores, run_id: str, results: Sequence[PartitionResult]
) -> Metadata:
    """Log the results of the logical run `run_id`, and return them as metadata. Raise if any unit failed."""
    status_counts = Counter(result.status for result in results)
    model_counts = Counter(get_model_name(result.model_version) for result in results if result.model_version)
    summary: Metadata = {
        "mix, by units": _format_mean_mix(results),
        "answered by": ", ".join(f"{model} ({count:,})" for model, count in model_counts.most_common()),
        **{status: status_counts[status] for status in PARTITION_STATUSES},
        **summarize_usage(read_run_usage(stores.warehouse, [run_id]), stores.settings, "whole run"),
    }
    context.log.info(format_summary(summary))
    if explanations := list(_explain_deferrals(stores, run_id, results)):
        summary["left for later"] = " ".join(explanations)
        context.log.warning(
            f"{summary['left for later']} They keep their status, but a backfill counts them as failed."
        )
    if status_counts["failed"]:
        raise UnitsFailedError(_describe_failures(results), metadata=summary, allow_retries=False)
    return summary


@contextmanager
def report_interruption(
    context: dg.OpExecutionContext, key_count: int, results: Sequence[PartitionResult]
) -> Iterator[None]:
    """Log what is left if the body raises. The body appends to `results`."""
    try:
        yield
    except BaseException:
        done_count = sum(result.status not in ("failed", "deferred") for result in results)
        context.log.warning(
            f"Stopped with {key_count - done_count:,} of {format_count(key_count, 'unit')} left. Re-execute this run "
            "or its backfill to resume: no received answer is requested again, even under `force`."
        )
        raise


def _format_mean_mix(results: Sequence[PartitionResult]) -> str:
    mixes = [result.mix for result in results if result.mix]
    total_weights = Counter[str]()
    for mix in mixes:
        total_weights.update(mix)
    mean_mix = {name: weight / len(mixes) for name, weight in total_weights.items()}
    return format_mix(mean_mix if len(results) == 1 else sum_by_theme(mean_mix))


def _explain_deferrals(stores: Stores, run_id: str, results: Sequence[PartitionResult]) -> Iterator[str]:
    for reason, count in Counter(result.reason for result in results if result.status == "deferred").items():
        prefix = f"{count:,} of {format_count(len(results), 'unit')} left"
        if reason == OUTSIDE_WINDOW:
            yield f"{prefix}: {reason}. To go on, launch a backfill without from_date, to_date and repos."
        elif reason:
            yield f"{prefix}: {reason.rstrip('.')}."
        elif is_unattended(run_id):
            yield f"{prefix}: max_tokens or daily_max_tokens is spent. To go on, run `materialize-pipeline run`."
        else:
            yield (
                f"{prefix}: max_tokens ({stores.settings.max_tokens or 0:,}) does not cover another request, and a "
                f"re-execution shares this budget. To go on, launch again with a higher max_tokens and "
                f"`run_id: {run_id}`."
            )


def _describe_failures(results: Sequence[PartitionResult]) -> str:
    keys_by_reason = defaultdict[str, list[str]](list)
    for result in results:
        if result.status == "failed":
            keys_by_reason[sanitize_line(result.reason)].append(result.key)
    groups = sorted(keys_by_reason.items(), key=lambda group: -len(group[1]))
    lines = [f"{reason} ({len(keys):,}): {format_names(keys)}" for reason, keys in groups[:MAX_LISTED_REASONS]]
    if len(groups) > MAX_LISTED_REASONS:
        lines.append(f"And {format_count(len(groups) - MAX_LISTED_REASONS, 'other reason')}.")
    heading = f"{sum(map(len, keys_by_reason.values())):,} of {len(results):,} units failed:"
    return "\n".join([heading, *lines, "Each partition shows its reason. The job `retry_failed` retries them all."])
