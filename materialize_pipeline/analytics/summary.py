"""The definitions of a selection's mix, and of its change from the previous period."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from materialize_pipeline.analytics.effort_label import EffortLabel, read_effort_label
from materialize_pipeline.analytics.selection import Selection, build_empty_selection_warnings
from materialize_pipeline.analytics.teams import build_team_warnings, read_teams
from materialize_pipeline.domain.model_versions import get_model_name
from materialize_pipeline.settings import Settings, get_taxonomy
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.effort_groups import EffortGroup, Measure, read_effort_groups

MAX_COVERAGE_GAP = 0.1
"""The largest difference between the uncategorized shares of two comparable periods."""


class PeriodMix(Struct, frozen=True):
    """One period's work, excluding bots. All shares are fractions of `total`, in descending order."""

    total: float
    unit_count: int
    themes: dict[str, float]
    uncategorized: float
    statuses: dict[str, float]
    categorizers: dict[str, float]


class MixChange(Struct, frozen=True):
    """Each share of the current period minus that of the previous period."""

    themes: dict[str, float]
    uncategorized: float


class Summary(Struct, frozen=True):
    selection: Selection
    measure: Measure
    effort_model: EffortLabel
    current: PeriodMix
    previous: PeriodMix
    change: MixChange | None
    """None if the periods are not comparable."""
    bot_unit_count: int
    warnings: list[str]


def read_summary(warehouse: Warehouse, settings: Settings, selection: Selection, measure: Measure = "days") -> Summary:
    """Summarize `selection` in `measure`, or in units if its total is 0.

    Membership must be current, because its marker is the cache key of the query.
    """
    teams = read_teams(warehouse, settings, selection.teams)
    groups = read_effort_groups(warehouse, selection.build_activity_filter(teams), selection.window)
    current_groups = [group for group in groups if group.is_current and not group.by_bots]
    previous_groups = [group for group in groups if not group.is_current and not group.by_bots]
    if not any(group.totals[measure] for group in current_groups):
        measure = "units"
    themes = get_taxonomy(settings).themes
    current, previous = _compute_mix(current_groups, measure, themes), _compute_mix(previous_groups, measure, themes)
    return Summary(
        selection=selection,
        measure=measure,
        effort_model=read_effort_label(warehouse),
        current=current,
        previous=previous,
        change=compute_change(current, previous),
        bot_unit_count=_count_units(group for group in groups if group.is_current and group.by_bots),
        warnings=build_team_warnings(teams) + ([] if current_groups else build_empty_selection_warnings(warehouse)),
    )


def compute_change(current: PeriodMix, previous: PeriodMix) -> MixChange | None:
    """Return None if a period is empty, or if the uncategorized shares differ by more than `MAX_COVERAGE_GAP`.

    A run with a window leaves the previous period pending, and every theme would then appear to have grown.
    """
    uncategorized_change = current.uncategorized - previous.uncategorized
    if not (current.total and previous.total) or abs(uncategorized_change) > MAX_COVERAGE_GAP:
        return None
    theme_changes = {theme: share - previous.themes.get(theme, 0) for theme, share in current.themes.items()}
    return MixChange(theme_changes, uncategorized_change)


def _compute_mix(groups: Sequence[EffortGroup], measure: Measure, themes: Iterable[str]) -> PeriodMix:
    total = sum(group.totals[measure] for group in groups)
    theme_amounts = [entry for group in groups for entry in group.themes[measure].items()]
    model_amounts = [
        (get_model_name(group.model_version), group.totals[measure]) for group in groups if group.model_version
    ]
    return PeriodMix(
        total=total,
        unit_count=_count_units(groups),
        themes=_compute_shares([*((theme, 0.0) for theme in themes), *theme_amounts], total),
        uncategorized=sum(group.totals[measure] for group in groups if not group.themes[measure]) / (total or 1),
        statuses=_compute_shares(((group.status, group.totals[measure]) for group in groups), total),
        categorizers=_compute_shares(model_amounts, total),
    )


def _compute_shares(amounts: Iterable[tuple[str, float]], total: float) -> dict[str, float]:
    shares: dict[str, float] = defaultdict(float)
    for name, amount in amounts:
        shares[name] += amount / (total or 1)
    return dict(sorted(shares.items(), key=lambda entry: (-entry[1], entry[0])))


def _count_units(groups: Iterable[EffortGroup]) -> int:
    return sum(int(group.totals["units"]) for group in groups)
