"""SQL conditions for a `Window`."""

from clickhouse_connect.driver.binding import format_query_value

from materialize_pipeline.domain.window import Window


def build_window_condition(window: Window, day_sql: str, repo_sql: str) -> str:
    """Return the condition that `window` contains the expressions `day_sql` and `repo_sql`."""
    conditions = [
        *([f"{day_sql} >= toDate32('{window.first_day}')"] if window.first_day else []),
        *([f"{day_sql} <= toDate32('{window.last_day}')"] if window.last_day else []),
        *([f"{repo_sql} IN {format_query_value(list(window.repos))}"] if window.repos else []),
    ]
    return " AND ".join(conditions) or "1"


def build_unit_window_condition(window: Window) -> str:
    """Return the condition that a row of `units` is active in `window`. Without effort, its last day counts."""
    if window == Window():
        return "1"
    return f"""if(
        empty(effort.day),
        arrayExists(repo -> ifNull({build_window_condition(window, "toDate32(to_ts)", "repo")}, 0), members.repo),
        arrayExists((day, repo) -> {build_window_condition(window, "day", "repo")}, effort.day, effort.repo)
    )"""
