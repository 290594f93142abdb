"""Logged time, which replaces the estimate for its person and unit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from materialize_pipeline.domain.units import Effort
from materialize_pipeline.effort.activity import to_date
from materialize_pipeline.effort.model import HOURS_PER_DAY
from materialize_pipeline.graph.node import Node
from materialize_pipeline.identity.people import AuthorKey

SECONDS_PER_HOUR = 3600

type LoggedDays = dict[str, dict[date, float]]
"""The days logged on one unit, by person and date."""


def sum_logged_days(worklogs: Iterable[Node], names: Mapping[AuthorKey, str]) -> LoggedDays:
    logged_days: LoggedDays = {}
    for worklog in worklogs:
        days_by_date = logged_days.setdefault(names[worklog.author, False], {})
        day = to_date(worklog.local_day or 0)
        days_by_date[day] = days_by_date.get(day, 0) + worklog.logged_seconds / (SECONDS_PER_HOUR * HOURS_PER_DAY)
    return logged_days


def replace_estimates(rows: list[Effort], logged_days: LoggedDays, default_repo: str) -> None:
    """Append `worklog` rows to a unit's `rows`, and set the days of the same people's other rows to 0.

    Logged time is divided among repositories like the person's estimate, else like the unit's. If the unit has no
    estimate, it goes to `default_repo`.
    """
    unit_shares = _compute_repo_shares(rows) or {default_repo: 1.0}
    worklog_rows = []
    for person, days_by_date in logged_days.items():
        person_rows = [row for row in rows if row.author == person]
        repo_shares = _compute_repo_shares(person_rows) or unit_shares
        for row in person_rows:
            row.days = 0.0
        worklog_rows += [
            Effort(day, repo, person, False, days * share, 0, "worklog", 0.0)
            for day, days in days_by_date.items()
            for repo, share in repo_shares.items()
        ]
    rows += worklog_rows


def _compute_repo_shares(rows: list[Effort]) -> dict[str, float]:
    days_by_repo: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        if row.days:
            days_by_repo[row.repo] += row.days
    total_days = sum(days_by_repo.values())
    return {repo: days / total_days for repo, days in days_by_repo.items()}
