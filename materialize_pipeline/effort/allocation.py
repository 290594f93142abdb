"""Computes every unit's effort: the estimate, its calibration, worklogs, and the limits that span units."""

import math
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from materialize_pipeline.domain.units import Calibration, Effort
from materialize_pipeline.effort.activity import ActivityIndex
from materialize_pipeline.effort.calibration import fit_calibration
from materialize_pipeline.effort.estimation import estimate_unit
from materialize_pipeline.effort.model import EffortModel
from materialize_pipeline.effort.worklogs import replace_estimates, sum_logged_days
from materialize_pipeline.graph.grouping import Grouping
from materialize_pipeline.graph.node import Node
from materialize_pipeline.identity.people import People


class _Month(NamedTuple):
    number: int
    day_count: int


class Allocation(Struct, frozen=True):
    """The totals are those of `WorkGraph`."""

    rows_by_root: dict[int, list[Effort]]
    people: People
    calibration: Calibration
    effort_days: float
    person_day_count: int
    line_count: int


def allocate_effort(
    nodes: list[Node],
    grouping: Grouping,
    configured_aliases: Mapping[str, Iterable[str]],
    model: EffortModel,
    *,
    replaces_estimates: bool = True,
) -> Allocation:
    """If `replaces_estimates` is false, worklogs calibrate the level but get no rows."""
    index = ActivityIndex(nodes, grouping, configured_aliases, model)
    activities = index.activities
    rows_by_root = {
        root: estimate_unit([activity for member in members for activity in activities[member]], model)
        for root, members in grouping.members_by_root.items()
    }
    logged_days_by_root = {
        root: sum_logged_days(worklogs, index.people.names_by_author)
        for root, members in (grouping.members_by_root.items() if grouping.worklogs_by_issue else ())
        if (worklogs := [worklog for member in members for worklog in grouping.worklogs_by_issue.get(member, ())])
    }
    calibration = fit_calibration((rows_by_root[root], days) for root, days in logged_days_by_root.items())
    if calibration.scale != 1:
        for rows in rows_by_root.values():
            for row in rows:
                row.days *= calibration.scale
    if replaces_estimates:
        for root, logged_days in logged_days_by_root.items():
            replace_estimates(rows_by_root[root], logged_days, nodes[grouping.members_by_root[root][0]].repo)

    effort_days = _apply_person_limits([row for rows in rows_by_root.values() for row in rows])
    return Allocation(rows_by_root, index.people, calibration, effort_days, index.person_day_count, index.line_count)


def _apply_person_limits(rows: list[Effort]) -> float:
    """Split each active day among its units, and cap each month. Return the total days over people and months."""
    rows_by_person = defaultdict(list)
    for row in rows:
        rows_by_person[row.author].append(row)
    month_totals = []
    for person_rows in rows_by_person.values():
        unit_counts: dict[date, float] = {}  # Each unit holds a total of 1 active day so far.
        days_by_month: dict[_Month, float] = {}
        for row in person_rows:
            day = row.day
            unit_counts[day] = unit_counts.get(day, 0.0) + row.active_days
            month = _get_month(day)
            days_by_month[month] = days_by_month.get(month, 0.0) + row.days
        for row in person_rows:
            if (unit_count := unit_counts[row.day]) > 1.5:
                row.active_days /= round(unit_count)
        for month, days in days_by_month.items():
            if days > month.day_count:
                _cap_days([row for row in person_rows if _get_month(row.day) == month], month.day_count)
                days = month.day_count
            month_totals.append(days)
    return math.fsum(month_totals)


def _cap_days(rows: list[Effort], max_days: int) -> None:
    """Scale one person's `rows` down to `max_days`, estimates before logged time."""
    total_days = math.fsum(row.days for row in rows)
    logged_days = math.fsum(row.days for row in rows if row.role == "worklog")
    logged_factor = max_days / logged_days if logged_days > max_days else 1
    estimate_factor = (max_days - logged_days) / (total_days - logged_days) if logged_days < max_days else 0
    for row in rows:
        row.days *= logged_factor if row.role == "worklog" else estimate_factor


@cache
def _get_month(day: date) -> _Month:
    return _Month(day.year * 12 + day.month, monthrange(day.year, day.month)[1])
