"""The date range and the repositories that a run or a report covers."""

from datetime import date

from msgspec import Struct

from materialize_pipeline.errors import InputError


class Window(Struct, frozen=True):
    """Both days are inclusive. None, or an empty `repos`, means no restriction."""

    first_day: date | None = None
    last_day: date | None = None
    repos: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise InputError(f"The window ends ({self.last_day}) before it starts ({self.first_day}).")
