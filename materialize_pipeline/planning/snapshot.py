"""Reads the planner's snapshot. Only an unattended request with units that are not held opens Postgres."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from materialize_pipeline.domain.budget import UNATTENDED_RUN_PREFIX
from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.planning.freshness import (
    hash_graph_inputs,
    is_adaptation_current,
    is_graph_current,
    is_membership_current,
)
from materialize_pipeline.planning.planner import Plan, PlanRequest, Snapshot, build_plan
from materialize_pipeline.planning.spending import SpendingState, WaitReason, find_wait_reasons
from materialize_pipeline.sources.registry import find_missing_sources, list_dry_run_sources
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import AnswerFilter, list_pending_units
from materialize_pipeline.warehouse.approvals import list_keys_of_sources, read_holds
from materialize_pipeline.warehouse.state import Registration, SelectedCategorizer
from materialize_pipeline.warehouse.syncs import list_unsynced_sources
from materialize_pipeline.warehouse.units import list_current_keys

type KeyLister = Callable[[], Iterable[str]]


def build_unattended_request(stores: Stores, answer_filter: AnswerFilter) -> PlanRequest:
    """Return the sensor's request. Its run id, and so its budget, lasts until the data, model or budget changes."""
    digest = compute_digest((hash_graph_inputs(stores), answer_filter, stores.settings.max_tokens))
    return PlanRequest(answer_filter, unattended_run_id=f"{UNATTENDED_RUN_PREFIX}{digest}")


def read_plan(stores: Stores, request: PlanRequest, list_registered_keys: KeyLister | None = None) -> Plan:
    return build_plan(read_snapshot(stores, request, list_registered_keys), request)


def read_snapshot(stores: Stores, request: PlanRequest, list_registered_keys: KeyLister | None = None) -> Snapshot:
    """`list_registered_keys` reads Dagster's partitions. It is called only if units are pending, as it is slow.

    Without it, the retired keys of pending units are not counted as unregistered.
    """
    warehouse = stores.warehouse
    pending_units = list_pending_units(warehouse, request.answer_filter, request.window) if request.categorize else []
    unregistered_keys = set(list_current_keys(warehouse, Registration.read(warehouse).revision))
    if pending_units and list_registered_keys:
        unregistered_keys |= {unit.partition_key for unit in pending_units}.difference(list_registered_keys())
    return Snapshot(
        is_graph_current=is_graph_current(stores),
        is_adaptation_current=is_adaptation_current(stores),
        is_membership_current=is_membership_current(stores),
        selected_categorizer=SelectedCategorizer.read(warehouse),
        pending_units=pending_units,
        unregistered_key_count=len(unregistered_keys),
        unsynced_source_count=_count_unsynced_sources(stores),
        spending=_add_limits(stores, request, _read_holds(stores, request)) if pending_units else SpendingState(),
    )


def read_withheld_keys(stores: Stores, request: PlanRequest) -> dict[str, WaitReason]:
    """Return the keys that a chunk must skip: its range can span them, and holds can follow its launch.

    Backoff and exhausted limits are left out. A re-execution retries at once, and reservations enforce the limits.
    """
    state, is_unattended = _read_holds(stores, request), bool(request.unattended_run_id)
    if not (state.dry_run_keys or is_unattended):
        return {}
    units = list_pending_units(stores.warehouse, request.answer_filter, request.window)
    return find_wait_reasons(units, state, is_llm=request.answer_filter.is_llm, is_unattended=is_unattended)


def _read_holds(stores: Stores, request: PlanRequest) -> SpendingState:
    warehouse = stores.warehouse
    if not request.answer_filter.is_llm:
        return SpendingState()
    sources = tuple(name for name in list_dry_run_sources(warehouse) if name not in request.named_sources)
    return SpendingState(
        dry_run_sources=sources,
        dry_run_keys=frozenset(list_keys_of_sources(warehouse, sources)),
        holds=read_holds(warehouse, request.answer_filter.model_version) if request.unattended_run_id else {},
    )


def _add_limits(stores: Stores, request: PlanRequest, state: SpendingState) -> SpendingState:
    if not request.unattended_run_id or (request.answer_filter.is_llm and all(state.holds.values())):
        return state
    from materialize_pipeline.postgres.budget import read_exhausted_limits
    from materialize_pipeline.postgres.checkpoints import list_keys_in_backoff

    with stores.connect() as connection:
        limits = read_exhausted_limits(connection, request.unattended_run_id, stores.settings.dagster.daily_max_tokens)
        return replace(
            state,
            keys_in_backoff=frozenset(list_keys_in_backoff(connection, request.answer_filter.model_version)),
            is_run_budget_exhausted=limits.run,
            is_daily_limit_exhausted=limits.daily,
        )


def _count_unsynced_sources(stores: Stores) -> int:
    """A missing source is left out, because no sync can read it."""
    names = list_unsynced_sources(stores.warehouse)
    return len(names) - len(find_missing_sources(names))
