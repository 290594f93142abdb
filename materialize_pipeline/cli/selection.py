"""The options that restrict a run, a summary or a report to a period, repositories and teams."""

from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from typing import TypedDict

import click

from materialize_pipeline.analytics.periods import MAX_DAY, MIN_DAY, Period, get_today, parse_quarter
from materialize_pipeline.analytics.selection import Selection
from materialize_pipeline.analytics.teams import resolve_team_names
from materialize_pipeline.cli.options import apply_decorators
from materialize_pipeline.domain.abbreviations import resolve_repo
from materialize_pipeline.domain.window import Window
from materialize_pipeline.errors import InputError
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.items import list_repos


class SelectionOptions(TypedDict):
    first_day: date | None
    last_day: date | None
    quarter: Period | None
    repos: tuple[str, ...]
    teams: tuple[str, ...]


def add_selection_options[F: Callable[..., None]](command: F) -> F:
    day_option = partial(click.option, type=click.DateTime(["%Y-%m-%d"]), callback=_clamp_day, metavar="DATE")
    return apply_decorators(
        command,
        day_option("--from", "first_day", help="The first day, as YYYY-MM-DD."),
        day_option("--to", "last_day", help="The last day, inclusive."),
        click.option("--quarter", callback=_parse_quarter, metavar="QUARTER", help="Such as 2026Q1, `last` or `this`."),
        click.option("--repo", "repos", multiple=True, metavar="NAME", help="A repository. Repeatable."),
        click.option("--team", "teams", multiple=True, metavar="NAME", help="Show only this team's effort."),
    )


def build_selection(stores: Stores, options: SelectionOptions) -> Selection:
    first_day, last_day = options["first_day"], options["last_day"]
    if quarter := options["quarter"]:
        if first_day or last_day:
            raise InputError("Give either --quarter, or --from and --to.")
        first_day, last_day = quarter.first_day, quarter.last_day
    known_repos = list_repos(stores.warehouse) if options["repos"] else set()
    repos = tuple(sorted({resolve_repo(name, known_repos) for name in options["repos"]}))
    return Selection(Window(first_day, last_day, repos), resolve_team_names(stores.settings, options["teams"]))


def _clamp_day(_context: click.Context, _option: click.Parameter, value: datetime | None) -> date | None:
    """No stored day is outside `MIN_DAY` and `MAX_DAY`, so clamping does not change what is selected."""
    return value and min(max(value.date(), MIN_DAY), MAX_DAY)


def _parse_quarter(_context: click.Context, _option: click.Parameter, value: str | None) -> Period | None:
    return None if value is None else parse_quarter(value, get_today())
