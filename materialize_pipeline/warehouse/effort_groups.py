"""Activity aggregated by period, status and categorizer: the input of a summary."""

from typing import Literal

from msgspec import Struct

from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.domain.window import Window
from materialize_pipeline.warehouse.activity import ActivityFilter, build_activity_source
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.conditions import build_window_condition
from materialize_pipeline.warehouse.state import MembershipMarker, State
from materialize_pipeline.warehouse.views import VIEWS

type Measure = Literal["days", "active_days", "units"]
"""`days` are effort days."""


class EffortGroup(Struct, frozen=True):
    """The totals of the units that are equal in the first four fields."""

    is_current: bool
    """False for the previous period."""
    by_bots: bool
    """True if all of a unit's activity in the period is by bots."""
    status: str
    model_version: str
    totals: dict[Measure, float]
    themes: dict[Measure, dict[str, float]]


class _CachedGroups(State, frozen=True):
    """The result of the last query, so that a run in which nothing changed does not aggregate all units again."""

    key = "summary"
    inputs: str = ""
    groups: tuple[EffortGroup, ...] = ()


def read_effort_groups(warehouse: Warehouse, activity: ActivityFilter, current: Window) -> tuple[EffortGroup, ...]:
    """Aggregate `activity`. Rows outside `current` belong to the previous period.

    The result is cached until the membership marker changes, so call this only while membership is current.
    """
    query = f"""
        SELECT is_current, by_bots, status, model_version,
            map('days', sum(unit_days), 'active_days', sum(unit_active_days), 'units', toFloat64(count())) AS totals,
            map('days', {_sum_themes("unit_days")}, 'active_days', {_sum_themes("unit_active_days")},
                'units', sumMap(theme_distribution)) AS themes
        FROM work_unit_investments JOIN (
            SELECT work_unit_id, toBool({build_window_condition(current, "day", "repo")}) AS is_current,
                min(is_bot) AS by_bots, sum(days) AS unit_days, sum(active_days) AS unit_active_days
            FROM {build_activity_source(activity)} GROUP BY work_unit_id, is_current
        ) AS active USING work_unit_id
        GROUP BY is_current, by_bots, status, model_version"""
    inputs = compute_digest((MembershipMarker.read(warehouse).inputs, query, VIEWS))
    cached = _CachedGroups.read(warehouse)
    if cached.inputs != inputs:
        cached = _CachedGroups(inputs, tuple(warehouse.rows(EffortGroup, query)))
        cached.write(warehouse)
    return cached.groups


def _sum_themes(amount_column: str) -> str:
    return f"sumMap(mapApply((theme, share) -> (theme, share * {amount_column}), theme_distribution))"
