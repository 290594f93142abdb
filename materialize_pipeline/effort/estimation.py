"""Applies the model to one unit's activities."""

from collections import Counter, defaultdict
from datetime import date

from materialize_pipeline.domain.units import Effort, Role
from materialize_pipeline.effort.activity import Activity
from materialize_pipeline.effort.model import EffortModel

type _RowKey = tuple[date, str, str, bool]
"""The day, repository, author and bot flag of an `author` row."""


def estimate_unit(activities: list[Activity], model: EffortModel) -> list[Effort]:
    """Return the unit's rows, before calibration, worklogs and the monthly cap.

    `active_days` sums to 1 for each person and day, split equally among repositories. `allocation` divides it by the
    number of units.
    """
    rows: dict[_RowKey, Effort] = {}
    has_other_roles = has_bots = has_several_repos = False
    first_repo = activities[0].repo if activities else ""
    for activity in activities:
        key = day, repo, person, is_bot = activity.day, activity.repo, activity.person, activity.is_bot
        active_days = 1.0 if activity.is_active and not is_bot else 0.0
        # `days` holds the total size until it is converted below.
        if (row := rows.get(key)) is None:
            rows[key] = Effort(day, repo, person, is_bot, activity.size, activity.lines, "author", active_days)
            has_bots = has_bots or is_bot
            has_several_repos = has_several_repos or repo != first_repo
        else:
            row.days += activity.size
            row.lines += activity.lines
            row.active_days = row.active_days or active_days
        if activity.co_authors or activity.reviews:
            has_other_roles = True
    unit_rows = [*rows.values()]
    for row in unit_rows:
        row.days = model.estimate_days(row.days)
    if has_other_roles:
        unit_rows += _share_with_other_roles(rows, activities, model)
    if has_bots:
        for row in unit_rows:
            if row.is_bot:
                row.days = 0.0
    if has_several_repos:
        repo_counts = Counter((row.author, row.day) for row in unit_rows if row.active_days)
        for row in unit_rows:
            if row.active_days:
                row.active_days /= repo_counts[row.author, row.day]
    return unit_rows


def _share_with_other_roles(
    rows: dict[_RowKey, Effort], activities: list[Activity], model: EffortModel
) -> list[Effort]:
    """Return the `co_author` and `reviewer` rows, and subtract the co-authors' shares from `rows`."""
    activities_by_row = defaultdict(list)
    for activity in activities:
        activities_by_row[activity.day, activity.repo, activity.person, activity.is_bot].append(activity)
    other_days: defaultdict[tuple[date, str, str, Role], float] = defaultdict(float)
    for key, row_activities in activities_by_row.items():
        row_days, row_size = rows[key].days, sum(activity.size for activity in row_activities)
        for activity in row_activities:
            days = row_days * (activity.size / row_size if row_size else 1 / len(row_activities))
            for co_author in activity.co_authors:
                other_days[activity.day, activity.repo, co_author, "co_author"] += days / (1 + len(activity.co_authors))
                rows[key].days -= days / (1 + len(activity.co_authors))
            # With many co-authors, `review_share` alone would give a reviewer more than an author.
            review_days = days * min(model.review_share, 0.5 / (1 + len(activity.co_authors)))
            reviewers = [reviewer for reviewer, _ in activity.reviews]
            for reviewer, day in activity.reviews:
                other_days[day, activity.repo, reviewer, "reviewer"] += review_days / reviewers.count(reviewer)
    return [
        Effort(day, repo, person, False, days, 0, role, 0.0)
        for (day, repo, person, role), days in other_days.items()
        if days
    ]
