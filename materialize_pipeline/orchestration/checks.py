"""Asset checks: the invariants of the stored data, verified whenever it changes."""

from collections.abc import Iterator

import dagster as dg

from materialize_pipeline.orchestration.assets import work_graph, work_unit_membership
from materialize_pipeline.orchestration.failures import simplify_errors
from materialize_pipeline.orchestration.resources import StoresResource
from materialize_pipeline.planning.freshness import is_membership_current
from materialize_pipeline.warehouse import checks
from materialize_pipeline.warehouse.checks import CheckResult


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec("effort_is_conserved", asset=work_graph, description="Units contain all effort, once."),
        dg.AssetCheckSpec(
            "items_are_in_one_unit", asset=work_graph, description="No item is in two units, and no commit in none."
        ),
    ]
)
def graph_checks(stores: StoresResource) -> Iterator[dg.AssetCheckResult]:
    with simplify_errors(), stores.lock_items():  # Otherwise another run could replace the graph between two queries.
        effort_result = checks.check_effort_is_conserved(stores.warehouse)
        items_result = checks.check_items_are_in_one_unit(stores.warehouse)
    yield _convert_result("effort_is_conserved", effort_result)
    yield _convert_result("items_are_in_one_unit", items_result)


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec(
            "distributions_sum_to_one", asset=work_unit_membership, description="Every mix is empty or sums to 1."
        ),
        dg.AssetCheckSpec(
            "membership_is_complete", asset=work_unit_membership, description="Every categorized item has its theme."
        ),
    ]
)
def membership_checks(stores: StoresResource) -> Iterator[dg.AssetCheckResult]:
    with simplify_errors():
        sums_result = checks.check_distributions_sum_to_one(stores.warehouse)
        completeness_result = checks.check_membership_is_complete(stores.warehouse)
        # Answers that arrived after the projection make it stale, not wrong.
        is_error = completeness_result.passed or is_membership_current(stores)
    yield _convert_result("distributions_sum_to_one", sums_result)
    yield _convert_result("membership_is_complete", completeness_result, is_error=is_error)


def _convert_result(name: str, result: CheckResult, *, is_error: bool = True) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(check_name=name, passed=result.passed, metadata=result.figures, severity=severity)
