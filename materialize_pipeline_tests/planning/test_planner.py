import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.planning.planner import PlanRequest, SelectionPolicy, Snapshot, Step, build_plan
from materialize_pipeline.planning.spending import SpendingState
from materialize_pipeline.warehouse.answers import AnswerFilter, PendingUnit
from materialize_pipeline.warehouse.state import SelectedCategorizer

REQUEST = PlanRequest(AnswerFilter("a@1", True, "taxonomy"))
UNATTENDED_REQUEST = replace(REQUEST, unattended_run_id="sensor-1")
UNITS = [PendingUnit(f"PAY-{revision}", f"PAY-{revision}~{revision}", 0) for revision in (1, 2, 3)]
KEYS = st.sampled_from([unit.partition_key for unit in UNITS])
CURRENT = Snapshot(
    is_graph_current=True,
    is_adaptation_current=True,
    is_membership_current=True,
    selected_categorizer=SelectedCategorizer("taxonomy", {"a@1": 1}),
    pending_units=[],
    unregistered_key_count=0,
)


def list_reasons(request=REQUEST, **changes):
    return [step.reason for step in build_plan(replace(CURRENT, **changes), request).steps.values()]


def test_nothing_is_due_when_everything_is_current():
    assert list_reasons() == []


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"is_graph_current": False}, "Rebuild the graph: items or settings have changed."),
        ({"is_adaptation_current": False}, "Adapt the local categorizer to the current graph."),
        ({"unregistered_key_count": 2}, "Register 2 partitions."),
        (
            {"selected_categorizer": SelectedCategorizer("taxonomy", {"b@1": 1})},
            "Switch the views to the answers of a.",
        ),
        ({"pending_units": UNITS}, "Categorize 3 units with a."),
    ],
)
def test_each_change_makes_one_step_due_and_membership_after_it(changes, reason):
    assert list_reasons(**changes) == [reason, "Backfill membership."]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (SelectionPolicy.ALWAYS, [True, True, True]),
        (SelectionPolicy.IF_TAXONOMY_CHANGED, [False, True, True]),
        (SelectionPolicy.IF_UNSET, [False, False, True]),
    ],
)
def test_policy_decides_when_the_views_switch(policy, expected):
    selections = [SelectedCategorizer("taxonomy", {"b@1": 1}), SelectedCategorizer("old", {}), SelectedCategorizer()]
    request = replace(REQUEST, selection_policy=policy)
    assert [bool(list_reasons(request, selected_categorizer=selected)) for selected in selections] == expected


def test_local_categorizer_is_not_selected_while_an_llm_has_answered_everything():
    request = PlanRequest(AnswerFilter("local@1", False, "taxonomy"))
    assert list_reasons(request) == []
    assert list_reasons(request, pending_units=UNITS)[0] == "Switch the views to the answers of the local categorizer."


@given(
    st.builds(
        SpendingState,
        dry_run_keys=st.frozensets(KEYS, max_size=1),
        holds=st.dictionaries(KEYS, st.none() | st.sampled_from(HoldReason)),
        keys_in_backoff=st.frozensets(KEYS, max_size=1),
        is_run_budget_exhausted=st.booleans(),
        is_daily_limit_exhausted=st.booleans(),
    )
)
def test_an_unattended_request_buys_only_approved_units_and_accounts_for_the_rest(state):
    snapshot = replace(CURRENT, pending_units=UNITS, spending=state)
    public_units = [unit for unit in UNITS if unit.partition_key not in state.dry_run_keys]
    assert build_plan(snapshot, REQUEST).units == public_units
    assert build_plan(snapshot, replace(REQUEST, categorize=False)).steps == {}

    plan = build_plan(snapshot, UNATTENDED_REQUEST)
    allowed_keys = {key for key, reason in state.holds.items() if reason is None} - state.keys_in_backoff
    is_exhausted = state.is_run_budget_exhausted or state.is_daily_limit_exhausted
    expected = [] if is_exhausted else [unit for unit in public_units if unit.partition_key in allowed_keys]
    assert (plan.units, Step.CATEGORIZE in plan.steps) == (expected, bool(expected))
    assert sum(deferral.units for deferral in plan.deferrals) == len(UNITS) - len(expected)

    local_request = replace(UNATTENDED_REQUEST, answer_filter=AnswerFilter("local@1", False, "taxonomy"))
    assert len(build_plan(snapshot, local_request).units) == len(UNITS) - len(state.keys_in_backoff)


def test_only_an_approved_unit_is_bought_unattended():
    state = SpendingState(holds={"PAY-1~1": None, "PAY-2~2": HoldReason.WINDOW})
    plan = build_plan(replace(CURRENT, pending_units=UNITS, spending=state), UNATTENDED_REQUEST)
    assert (plan.units, [deferral.reason for deferral in plan.deferrals]) == (UNITS[:1], ["window", "settings"])
