"""The planner: a pure function from a snapshot and a request to the steps that are due.

`run`, `--dry-run`, `override`, `status` and the sensor all use it, so they cannot disagree.
"""

from enum import Enum, auto

from msgspec import Struct

from materialize_pipeline.domain.model_versions import get_model_name, is_local_version
from materialize_pipeline.domain.window import Window
from materialize_pipeline.planning.spending import Deferral, SpendingState, build_deferrals, find_wait_reasons
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.answers import AnswerFilter, PendingUnit
from materialize_pipeline.warehouse.state import SelectedCategorizer


class Step(Enum):
    """In order of execution. A source's changes are unknown before a sync, so only an unfinished one is planned."""

    SYNC = auto()
    GRAPH = auto()
    CATEGORIZE = auto()
    MEMBERSHIP = auto()


class SelectionPolicy(Enum):
    """When the views switch to the requested categorizer's answers."""

    ALWAYS = auto()
    IF_TAXONOMY_CHANGED = auto()
    IF_UNSET = auto()


class PlanRequest(Struct, frozen=True):
    answer_filter: AnswerFilter
    window: Window = Window()
    selection_policy: SelectionPolicy = SelectionPolicy.ALWAYS
    categorize: bool = True
    """False plans the graph and membership only."""
    unattended_run_id: str = ""
    """Set by the sensor, whose runs observe holds, failure backoff, the daily limit and this run id's budget."""
    named_sources: tuple[str, ...] = ()
    """The sources that a dry run names. Its plan includes them, as the real run would release them."""


class Snapshot(Struct, frozen=True, kw_only=True):
    """The state of the stores that one request depends on."""

    is_graph_current: bool
    is_adaptation_current: bool
    is_membership_current: bool
    selected_categorizer: SelectedCategorizer
    pending_units: list[PendingUnit]
    """The units in the request's window that have no accepted answer."""
    unregistered_key_count: int
    unsynced_source_count: int = 0
    """The registered sources whose last sync never started, was interrupted or failed."""
    spending: SpendingState = SpendingState()


class DueStep(Struct, frozen=True):
    reason: str
    is_follow_up: bool = False
    """The step's output is current now, and an earlier step will make it stale."""


class Plan(Struct, frozen=True):
    steps: dict[Step, DueStep]
    units: list[PendingUnit]
    """The units that `Step.CATEGORIZE` may categorize."""
    selects_categorizer: bool
    """Whether `Step.GRAPH` also switches the views to the requested categorizer."""
    deferrals: list[Deferral]
    """The other pending units."""


def build_plan(snapshot: Snapshot, request: PlanRequest) -> Plan:
    steps: dict[Step, DueStep] = {}
    categorizer = _describe_categorizer(request.answer_filter)
    is_selection_due = _is_selection_due(snapshot, request)
    if not snapshot.is_graph_current:
        steps[Step.GRAPH] = DueStep("Rebuild the graph: items or settings have changed.")
    elif not snapshot.is_adaptation_current:
        steps[Step.GRAPH] = DueStep("Adapt the local categorizer to the current graph.")
    elif is_selection_due:
        steps[Step.GRAPH] = DueStep(f"Switch the views to the answers of {categorizer}.")
    elif snapshot.unregistered_key_count:
        steps[Step.GRAPH] = DueStep(f"Register {format_count(snapshot.unregistered_key_count, 'partition')}.")

    units, deferrals = _select_units(snapshot, request)
    if units:
        steps[Step.CATEGORIZE] = DueStep(f"Categorize {format_count(len(units), 'unit')} with {categorizer}.")

    if steps or not snapshot.is_membership_current:
        steps[Step.MEMBERSHIP] = DueStep("Backfill membership.", is_follow_up=snapshot.is_membership_current)
    if snapshot.unsynced_source_count:
        source_count = format_count(snapshot.unsynced_source_count, "source")
        steps = {Step.SYNC: DueStep(f"Sync {source_count} whose last sync did not finish."), **steps}
    # Under ALWAYS, the graph step selects even if that is not due yet: adaptation can change the model version.
    return Plan(steps, units, is_selection_due or request.selection_policy is SelectionPolicy.ALWAYS, deferrals)


def is_selected(selected: SelectedCategorizer, answer_filter: AnswerFilter) -> bool:
    return answer_filter.model_version in selected.selected_at and answer_filter.taxonomy == selected.taxonomy


def _is_selection_due(snapshot: Snapshot, request: PlanRequest) -> bool:
    selected, answer_filter = snapshot.selected_categorizer, request.answer_filter
    if request.selection_policy is SelectionPolicy.IF_UNSET:
        return not selected.taxonomy
    if selected.taxonomy != answer_filter.taxonomy:
        return True
    if request.selection_policy is SelectionPolicy.IF_TAXONOMY_CHANGED or is_selected(selected, answer_filter):
        return False
    # A first local categorizer changes no view while an LLM has answered for every unit.
    return answer_filter.is_llm or bool(snapshot.pending_units) or any(map(is_local_version, selected.selected_at))


def _select_units(snapshot: Snapshot, request: PlanRequest) -> tuple[list[PendingUnit], list[Deferral]]:
    units, answer_filter = snapshot.pending_units if request.categorize else [], request.answer_filter
    reasons_by_key = find_wait_reasons(
        units, snapshot.spending, is_llm=answer_filter.is_llm, is_unattended=bool(request.unattended_run_id)
    )
    deferrals = build_deferrals(reasons_by_key, snapshot.spending, get_model_name(answer_filter.model_version))
    return [unit for unit in units if unit.partition_key not in reasons_by_key], deferrals


def _describe_categorizer(answer_filter: AnswerFilter) -> str:
    return get_model_name(answer_filter.model_version) if answer_filter.is_llm else "the local categorizer"
