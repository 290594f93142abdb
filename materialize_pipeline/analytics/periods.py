"""Date ranges: their labels, and the previous period that each is compared with."""

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Self

from msgspec import Struct

from materialize_pipeline.errors import InputError

MIN_DAY, MAX_DAY = date(1900, 1, 1), date(2299, 12, 31)
"""The range of ClickHouse's Date32."""

_YEAR_FIRST_PATTERN = re.compile(r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])")
_QUARTER_FIRST_PATTERN = re.compile(r"q(?P<quarter>[1-4])[- ]?(?P<year>\d{4})")


class Period(Struct, frozen=True):
    """Both days are inclusive."""

    first_day: date
    last_day: date

    @classmethod
    def from_months(cls, first_month_index: int, month_count: int) -> Self:
        """A month's index is `12 * year + month - 1`."""
        first_year, first_month = divmod(first_month_index, 12)
        last_year, last_month = divmod(first_month_index + month_count - 1, 12)
        last_day = date(last_year, last_month + 1, monthrange(last_year, last_month + 1)[1])
        return cls(date(first_year, first_month + 1, 1), last_day)

    @property
    def month_count(self) -> int:
        """The length in calendar months, or 0 if the period does not consist of whole months."""
        first_month_index = _get_month_index(self.first_day)
        count = _get_month_index(self.last_day) - first_month_index + 1
        return count if self == Period.from_months(first_month_index, count) else 0

    @property
    def previous(self) -> Period:
        """The preceding period of equal length: in months if this one consists of whole months, otherwise in days."""
        if month_count := self.month_count:
            return Period.from_months(_get_month_index(self.first_day) - month_count, month_count)
        last_day = self.first_day - timedelta(days=1)
        return Period(last_day - (self.last_day - self.first_day), last_day)

    @property
    def label(self) -> str:
        year, month = divmod(_get_month_index(self.first_day), 12)
        labels_by_month_count = {12: f"{year}", 3: f"{year} Q{month // 3 + 1}", 1: f"{self.first_day:%b %Y}"}
        if self.month_count in labels_by_month_count and month % self.month_count == 0:
            return labels_by_month_count[self.month_count]
        return f"{self.first_day}" if self.first_day == self.last_day else f"{self.first_day} to {self.last_day}"

    def iter_calendar_periods(self, month_count: int) -> Iterator[Period]:
        """Yield the calendar years (12), quarters (3) or months (1) that overlap this period, latest first."""
        first_index, last_index = (_get_month_index(day) // month_count for day in (self.first_day, self.last_day))
        for index in range(last_index, first_index - 1, -1):
            yield Period.from_months(index * month_count, month_count)


def get_today() -> date:
    return datetime.now().astimezone().date()


def parse_quarter(text: str, today: date) -> Period:
    """Parse `2026Q1`, `Q1 2026`, `this` or `last`, ignoring case."""
    normalized = text.strip().casefold()
    if normalized in ("this", "last"):
        current = Period.from_months(_get_month_index(today) // 3 * 3, 3)
        return current if normalized == "this" else current.previous
    match = _YEAR_FIRST_PATTERN.fullmatch(normalized) or _QUARTER_FIRST_PATTERN.fullmatch(normalized)
    if not match or not MIN_DAY.year <= int(match["year"]) <= MAX_DAY.year:
        raise InputError(f"`{text}` is not a valid quarter. Use the form 2026Q1, or `last` or `this`.")
    return Period.from_months(int(match["year"]) * 12 + (int(match["quarter"]) - 1) * 3, 3)


def _get_month_index(day: date) -> int:
    return day.year * 12 + day.month - 1
