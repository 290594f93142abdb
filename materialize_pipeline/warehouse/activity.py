"""Activity: the effort rows of all units, filtered by window and team. Summaries and reports aggregate it."""

from datetime import date

from clickhouse_connect.driver.binding import format_query_value
from msgspec import Struct

from materialize_pipeline.domain.window import Window
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.conditions import build_window_condition

# A unit without effort, such as a resolved issue with no commits, gets a row of zeros on its last day.
_ACTIVITY = """(
    SELECT revision, work_unit_id, CAST(e.day AS Nullable(Date32)) AS day, e.repo AS repo, e.author AS author,
        e.is_bot AS is_bot, e.days AS days, e.active_days AS active_days, e.lines AS lines
    FROM units FINAL ARRAY JOIN effort AS e
    UNION ALL
    SELECT revision, work_unit_id, toDate32(to_ts), repo, '', false, 0, 0, 0
    FROM units FINAL ARRAY JOIN arrayDistinct(members.repo) AS repo WHERE empty(effort.day)
)"""


class TeamFilter(Struct, frozen=True):
    """Matches activity by any of `authors`, or in any of `repos`."""

    authors: list[str]
    repos: list[str]


class ActivityFilter(Struct, frozen=True):
    """Matches activity in `window` that matches any of `teams`. An empty `teams` means no restriction."""

    window: Window = Window()
    teams: tuple[TeamFilter, ...] = ()


class ActivityExtent(Struct, frozen=True):
    repos: list[str]
    first_day: date | None
    last_day: date | None


def build_team_condition(team: TeamFilter) -> str:
    values_by_column = {"author": team.authors, "repo": team.repos}
    conditions = [f"{column} IN {format_query_value(values)}" for column, values in values_by_column.items() if values]
    return f"({' OR '.join(conditions) or 0})"


def build_activity_source(activity: ActivityFilter) -> str:
    """Return the SQL that follows FROM: a subquery and its WHERE clause."""
    team_condition = " OR ".join(map(build_team_condition, activity.teams)) or "1"
    return f"{_ACTIVITY} WHERE {build_window_condition(activity.window, 'day', 'repo')} AND ({team_condition})"


def read_activity_extent(warehouse: Warehouse, activity: ActivityFilter) -> ActivityExtent:
    query = f"""SELECT arraySort(groupUniqArray(repo)) AS repos, min(day) AS first_day, max(day) AS last_day
        FROM {build_activity_source(activity)}"""
    return warehouse.rows(ActivityExtent, query)[0]


def list_active_epics(warehouse: Warehouse, activity: ActivityFilter) -> list[str]:
    """Return the sorted ids of the epics that have matching activity, in a child unit or in their own."""
    source = build_activity_source(activity)
    query = f"""SELECT DISTINCT epic FROM units FINAL WHERE epic != ''
        AND (revision IN (SELECT revision FROM {source}) OR epic IN (SELECT work_unit_id FROM {source}))"""
    return sorted(warehouse.fetch_column(str, query))
