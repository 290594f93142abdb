"""The data behind `status`."""

from collections import Counter

from msgspec import Struct

from materialize_pipeline.domain.model_versions import is_local_version
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.errors import InputError
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.planning.planner import PlanRequest, Step
from materialize_pipeline.planning.snapshot import build_unattended_request, read_plan
from materialize_pipeline.planning.spending import Deferral
from materialize_pipeline.sources.registry import list_dry_run_sources, list_implied_sources
from materialize_pipeline.steps.usage import refresh_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import AnswerFilter, count_failures_by_reason, count_units_by_status
from materialize_pipeline.warehouse.state import SelectedCategorizer
from materialize_pipeline.warehouse.usage import read_usage_by_model

MAX_FAILURE_REASONS = 10


class Status(Struct, frozen=True):
    """The field names are the keys of `status --json`."""

    categorizer: str
    units: dict[str, int]
    """Unit counts by status."""
    answered_by: dict[str, int]
    """Unit counts by model version."""
    failures: dict[str, int]
    """Unit counts by reason."""
    spent: dict[str, TokenUsage]
    """Usage by model."""
    to_do: list[str]
    waiting: list[Deferral]
    """The pending units that the sensor does not request answers for."""
    dry_run_sources: list[str]


def read_status(stores: Stores) -> Status:
    refresh_usage(stores)
    counts_by_status = Counter(dict.fromkeys(("ok", "pending", "failed"), 0))
    counts_by_version = Counter[str]()
    for status, model_version, unit_count in count_units_by_status(stores.warehouse):
        counts_by_status[status] += unit_count
        if model_version:
            counts_by_version[model_version] += unit_count
    return Status(
        stores.settings.categorizer,
        dict(counts_by_status),
        dict(counts_by_version),
        count_failures_by_reason(stores.warehouse, MAX_FAILURE_REASONS),
        read_usage_by_model(stores.warehouse),
        *_plan_next_runs(stores),
        list_dry_run_sources(stores.warehouse),
    )


def _plan_next_runs(stores: Stores) -> tuple[list[str], list[Deferral]]:
    """Return the steps of `run`, and the sensor's deferrals. Without a model, add those of the LLM in the views."""
    selected = SelectedCategorizer.read(stores.warehouse)
    answer_filters = [
        AnswerFilter(model_version, True, selected.taxonomy)
        for model_version in selected.selected_at
        if not stores.settings.model and not is_local_version(model_version)
    ]
    try:
        answer_filters.append(build_answer_filter(stores))
    except InputError as error:  # The taxonomy needs an LLM.
        if not answer_filters:
            return [str(error)], []
    named_sources = tuple(list_implied_sources(stores.warehouse))
    plans = [
        read_plan(stores, PlanRequest(answer_filter, named_sources=named_sources)) for answer_filter in answer_filters
    ]
    deferrals = [
        deferral
        for answer_filter, plan in zip(answer_filters, plans, strict=True)
        if answer_filter.is_llm and (plan.units or plan.deferrals)
        for deferral in read_plan(stores, build_unattended_request(stores, answer_filter)).deferrals
    ]
    reasons = (plan.steps[step].reason for step in Step for plan in plans if step in plan.steps)
    return list(dict.fromkeys(reasons)), deferrals
