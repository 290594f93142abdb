"""Invariants of the stored data. Each check compares figures that were computed independently."""

import math

from msgspec import Struct

from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.state import GraphMarker


class CheckResult(Struct, frozen=True):
    passed: bool
    figures: dict[str, float]


def check_effort_is_conserved(warehouse: Warehouse) -> CheckResult:
    """Compare the sums over the units and over their rows with the totals over people, and check the monthly cap."""
    graph = GraphMarker.read(warehouse)
    query = """SELECT sum(days), sum(person_days), sum(lines),
            countIf(days > toDayOfMonth(toLastDayOfMonth(first_day)) + 1e-6),
            (SELECT sum(effort_days) FROM units FINAL)
        FROM (
            SELECT min(day) AS first_day, sum(effort_days) AS days, sum(active_days) AS person_days,
                sum(effort_lines) AS lines
            FROM work_unit_effort GROUP BY author, toYYYYMM(day)
        )"""
    days, active_days, lines, over_cap_count, unit_days = warehouse.rows(tuple[float, float, int, int, float], query)[0]
    expected_days = graph.person_days if graph.effort_days is None else graph.effort_days
    figures = {
        "days": days,
        "days of units": unit_days,
        "days in the input": expected_days,
        "active days": active_days,
        "active days in the input": graph.person_days,
        "lines": lines,
        "lines in the input": graph.lines,
        "person-months above the cap": over_cap_count,
    }
    day_totals = (days, expected_days), (unit_days, expected_days), (active_days, graph.person_days)
    are_days_equal = all(math.isclose(actual, expected, abs_tol=1e-6) for actual, expected in day_totals)
    return CheckResult(are_days_equal and lines == graph.lines and not over_cap_count, figures)


def check_items_are_in_one_unit(warehouse: Warehouse) -> CheckResult:
    query = "SELECT count() - uniqExact(item_id), countIf(kind = 'commit') FROM work_unit_items"
    duplicate_count, commit_count = warehouse.rows(tuple[int, int], query)[0]
    expected_count = GraphMarker.read(warehouse).commits
    return CheckResult(
        duplicate_count == 0 and commit_count == expected_count,
        {"repeated items": duplicate_count, "commits": commit_count, "commits in the input": expected_count},
    )


def check_distributions_sum_to_one(warehouse: Warehouse) -> CheckResult:
    query = """
        WITH if(status IN ('ok', 'stale', 'overridden'), 1, 0) AS expected
        SELECT count(), countIf(NOT (
            abs(arraySum(mapValues(theme_distribution)) - expected) < 1e-6
            AND abs(arraySum(mapValues(subcategory_distribution)) - expected) < 1e-6
        )) FROM work_unit_investments"""
    unit_count, invalid_count = warehouse.rows(tuple[int, int], query)[0]
    return CheckResult(invalid_count == 0, {"units": unit_count, "invalid": invalid_count})


def check_membership_is_complete(warehouse: Warehouse) -> CheckResult:
    query = """SELECT
        (SELECT (count(), sum(cityHash64(work_unit_id, item_id))) FROM work_unit_items WHERE work_unit_id IN (
            SELECT work_unit_id FROM work_unit_investments WHERE status IN ('ok', 'stale', 'overridden'))),
        (SELECT (count(), sum(cityHash64(work_unit_id, item_id))) FROM work_unit_membership
            WHERE is_dominant AND category_kind = 'theme')"""
    expected, actual = warehouse.rows(tuple[tuple[int, int], tuple[int, int]], query)[0]
    figures: dict[str, float] = {"items of categorized units": expected[0], "items in membership": actual[0]}
    return CheckResult(expected == actual, figures)
