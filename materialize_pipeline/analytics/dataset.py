"""The data of the HTML report. The page aggregates it, so that filters work offline. Field names are JSON keys."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from itertools import accumulate
from pathlib import PurePath

from msgspec import Raw, Struct
from msgspec.structs import replace

from materialize_pipeline.analytics.details import ItemDetail, UnitDetail, build_item_detail, read_unit_details
from materialize_pipeline.analytics.effort_label import EffortLabel, read_effort_label
from materialize_pipeline.analytics.item_index import ItemIndex
from materialize_pipeline.analytics.periods import Period, get_today
from materialize_pipeline.analytics.ranking import rank_rows
from materialize_pipeline.analytics.report_text import ReportRedactor
from materialize_pipeline.analytics.selection import Selection, build_empty_selection_warnings
from materialize_pipeline.analytics.summary import MAX_COVERAGE_GAP
from materialize_pipeline.analytics.teams import Team, build_team_warnings, read_teams
from materialize_pipeline.planning.freshness import is_graph_current
from materialize_pipeline.settings import get_taxonomy
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.activity import (
    ActivityExtent,
    ActivityFilter,
    list_active_epics,
    read_activity_extent,
)
from materialize_pipeline.warehouse.effort_groups import Measure
from materialize_pipeline.warehouse.report_rows import UnitName, list_report_rows
from materialize_pipeline.warehouse.syncs import SourceStatus, list_source_statuses
from materialize_pipeline.warehouse.unit_details import list_epic_headers

MAX_NAMED_UNITS = 100_000
MAX_DETAILED_ITEMS = 50_000
MAX_TRAILING_GAP = timedelta(days=7)
"""A period is incomplete if the last activity is more than this before its end."""

_MONTH_COUNTS_BY_GROUP = {"Quarters": 3, "Years": 12, "Months": 1}
_OUTDATED_NOTICE = "Items, rules or settings have changed since the last run, so these figures are out of date."


class PeriodOption(Struct, frozen=True):
    """An option of the page's period filter."""

    label: str
    first_day: date | None
    last_day: date | None
    previous: PeriodOption | None = None
    group: str = ""
    incomplete_note: str = ""


class Dataset(Struct, frozen=True, kw_only=True):
    built_at: datetime
    scope: list[str]
    measure: Measure
    """The measure that the page opens with."""
    effort_model: EffortLabel
    periods: list[PeriodOption]
    """The selected period is first."""
    categories: list[str]
    repos: list[str]
    teams: list[str]
    epics: list[ItemDetail]
    sources: list[SourceStatus]
    notices: list[str]
    max_coverage_gap: float = MAX_COVERAGE_GAP
    units: list[Raw]
    names: list[UnitName]
    """For a prefix of `units`."""
    details: list[UnitDetail]
    """For a prefix of `units`."""


def read_dataset(stores: Stores, selection: Selection, measure: Measure = "days") -> tuple[Dataset, list[str]]:
    """Return the dataset, and warnings for the terminal. Unlike the dataset, they may contain names and paths."""
    warehouse, settings = stores.warehouse, stores.settings
    categories = get_taxonomy(settings).subcategories
    teams = read_teams(warehouse, settings, selection.teams or settings.teams)
    activity = selection.build_activity_filter(teams)
    extent = read_activity_extent(warehouse, activity)
    team_filters = [team.filter for team in teams]
    rows = rank_rows(
        list_report_rows(warehouse, activity, categories=categories, repos=extent.repos, teams=team_filters)
    )
    detailed_rows = rows[: bisect_right(list(accumulate(row.item_count for row in rows)), MAX_DETAILED_ITEMS)]
    details = read_unit_details(warehouse, settings, [row.revision for row in detailed_rows])
    sources = list_source_statuses(warehouse)

    notices = [] if is_graph_current(stores) else [_OUTDATED_NOTICE]
    first_day = selection.window.first_day
    if not rows or (first_day and extent.last_day and extent.last_day < first_day):
        notices += build_empty_selection_warnings(warehouse)
    dataset = Dataset(
        built_at=datetime.now(UTC),
        scope=selection.scope_labels,
        measure=measure,
        effort_model=read_effort_label(warehouse),
        periods=_list_period_options(selection, extent),
        categories=categories,
        repos=extent.repos,
        teams=[team.name for team in teams],
        epics=_list_epics(stores, activity),
        sources=sorted(map(_strip_parent_directories, sources), key=lambda status: status.source),
        notices=notices + _build_team_notices(teams),
        units=[row.figures for row in rows],
        names=[row.name for row in rows[:MAX_NAMED_UNITS]],
        details=[details.get(row.revision, UnitDetail([], [])) for row in detailed_rows],
    )
    return _redact_dataset(dataset), notices + _build_sync_warnings(sources) + build_team_warnings(teams)


def _redact_dataset(dataset: Dataset) -> Dataset:
    """Redact every field that holds text from a source or a user. A new text field must be added here."""
    redactor = ReportRedactor()
    redact_text, redact_title = redactor.redact_text, redactor.redact_title

    def redact_item(item: ItemDetail) -> ItemDetail:
        return ItemDetail(item.item_id, item.kind, redact_title(item.title), redactor.redact_url(item.url), item.links)

    def redact_detail(detail: UnitDetail) -> UnitDetail:
        quotes = [(item_id, redact_text(quote)) for item_id, quote in detail.quotes]
        return UnitDetail(list(map(redact_item, detail.items)), quotes)

    def redact_source(status: SourceStatus) -> SourceStatus:
        notes = list(map(redact_text, status.notes))
        return replace(status, source=redact_text(status.source), notes=notes, error=redact_text(status.error))

    return replace(
        dataset,
        scope=list(map(redact_text, dataset.scope)),
        teams=list(map(redact_text, dataset.teams)),
        epics=list(map(redact_item, dataset.epics)),
        sources=list(map(redact_source, dataset.sources)),
        notices=list(map(redact_text, dataset.notices)),
        names=[
            UnitName(name.work_unit_id, redact_title(name.title), redact_text(name.reason)) for name in dataset.names
        ],
        details=list(map(redact_detail, dataset.details)),
    )


def _list_period_options(selection: Selection, extent: ActivityExtent) -> list[PeriodOption]:
    """Return the selected period, then the calendar periods within it that overlap `extent`."""
    window, previous = selection.window, selection.previous_period
    first_loaded_day = previous.first_day if previous else date.min

    def build_option(
        label: str, first_day: date | None, last_day: date | None, previous: Period | None, group: str = ""
    ) -> PeriodOption:
        previous_option = None
        if previous and previous.first_day >= first_loaded_day:
            previous_option = PeriodOption(previous.label, previous.first_day, previous.last_day)
        note = _describe_incompleteness(last_day, extent.last_day)
        return PeriodOption(label, first_day, last_day, previous_option, group, note)

    options = [build_option(selection.period_label, window.first_day, window.last_day, previous)]
    if extent.first_day and extent.last_day:
        options += [
            build_option(period.label, period.first_day, period.last_day, period.previous, group)
            for group, month_count in _MONTH_COUNTS_BY_GROUP.items()
            for period in Period(extent.first_day, extent.last_day).iter_calendar_periods(month_count)
            if (window.first_day or date.min) <= period.first_day
            and period.last_day <= (window.last_day or date.max)
            and period.label != selection.period_label
        ]
    return options


def _describe_incompleteness(last_day: date | None, last_active_day: date | None) -> str:
    if last_day and last_day >= get_today():
        return "so far"
    if last_day and last_active_day and last_day - last_active_day > MAX_TRAILING_GAP:
        return f"no work after {last_active_day}"
    return ""


def _list_epics(stores: Stores, activity: ActivityFilter) -> list[ItemDetail]:
    if not (epic_ids := list_active_epics(stores.warehouse, activity)):
        return []
    index = ItemIndex(list_epic_headers(stores.warehouse), stores.settings.jira_url)
    return [build_item_detail(index, epic_id, "issue") for epic_id in epic_ids]


def _strip_parent_directories(status: SourceStatus) -> SourceStatus:
    """Reports are shared, and an absolute path usually contains a user name."""
    path = PurePath(status.source)
    return replace(status, source=path.name) if path.is_absolute() else status


def _build_team_notices(teams: Iterable[Team]) -> list[str]:
    """Like `build_team_warnings`, but without the unknown entries: the page must not name any person."""
    names = ", ".join(team.name for team in teams if team.unknown_entries)
    return [f"Some people or repositories listed for {names} appear in no source."] if names else []


def _build_sync_warnings(sources: Iterable[SourceStatus]) -> list[str]:
    return [
        f"The last sync of {status.source} failed, so its latest work may be missing."
        for status in sources
        if status.error
    ]
