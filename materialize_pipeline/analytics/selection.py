"""The effort that a summary or a report covers."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.analytics.periods import Period, get_today
from materialize_pipeline.analytics.teams import Team
from materialize_pipeline.domain.window import Window
from materialize_pipeline.warehouse.activity import ActivityFilter, read_activity_extent
from materialize_pipeline.warehouse.client import Warehouse


class Selection(Struct, frozen=True):
    window: Window = Window()
    teams: tuple[str, ...] = ()

    @property
    def previous_period(self) -> Period | None:
        """The period to compare with. A window without `last_day` is treated as ending today."""
        first_day, last_day = self.window.first_day, self.window.last_day
        return Period(first_day, last_day or max(first_day, get_today())).previous if first_day else None

    @property
    def period_label(self) -> str:
        first_day, last_day = self.window.first_day, self.window.last_day
        if first_day and last_day:
            return Period(first_day, last_day).label
        return f"Since {first_day}" if first_day else f"Up to {last_day}" if last_day else "All time"

    @property
    def scope_labels(self) -> list[str]:
        return [*(f"team {name}" for name in self.teams), *self.window.repos]

    def build_activity_filter(self, teams: Iterable[Team]) -> ActivityFilter:
        """Return a filter for the selection and its previous period. `teams` must include the selected teams."""
        previous = self.previous_period
        window = replace(self.window, first_day=previous.first_day) if previous else self.window
        return ActivityFilter(window, tuple(team.filter for team in teams if team.name in self.teams))


def build_empty_selection_warnings(warehouse: Warehouse) -> list[str]:
    """Return a warning that gives the date range of the stored work, if there is any."""
    extent = read_activity_extent(warehouse, ActivityFilter())
    if not extent.first_day:
        return []
    return [f"No work by people is selected. The stored work runs from {extent.first_day} to {extent.last_day}."]
