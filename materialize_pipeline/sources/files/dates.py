"""Parses the dates that Jira and spreadsheets write, in Jira's main languages."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Literal

from babel.dates import get_day_names, get_month_names
from msgspec import Struct

from materialize_pipeline.sources.jira.workflow import normalize_name
from materialize_pipeline.sources.normalization import normalize_timestamp
from materialize_pipeline.text import quote_value

type DateOrder = Literal["dmy", "mdy"]

MONTH_LOCALES = ("en", "de", "fr", "es", "pt", "it", "nl", "nb", "pl", "ru", "zh")
"""Japanese and Korean dates have numeric months."""
NON_CLDR_MONTH_NAMES = {"mrz": 3}
"""A German abbreviation that babel's locale data lacks."""
DAY_PERIOD_HOURS = {"am": 0, "上午": 0, "午前": 0, "오전": 0, "pm": 12, "下午": 12, "午後": 12, "오후": 12}
SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
MAX_DATE_LENGTH = 60

_DAY_PERIOD = re.compile(r"(?<![^\W\d])[ap]\.?\s?m\b\.?|上午|下午|午前|午後|오전|오후")
_TIME = re.compile(r"t?(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?")
_UTC_OFFSET = re.compile(r"(?:z|utc|gmt|uhr)?\s*(?:([+-]\d\d):?(\d\d)?)?")
_DATE_TOKEN = re.compile(r"\d+[月월]?|[^\W\d]+")
_IGNORED_TOKENS = {
    *("de", "st", "nd", "rd", "th", "at", "à", "um", "г", "年", "日", "년", "일"),
    *(name.lower() for name in get_day_names("wide", locale="en").values()),
    *(name.lower() for name in get_day_names("abbreviated", locale="en").values()),
}


class ParsedDate(Struct, frozen=True, gc=False):
    text: str
    year: int
    month: int
    day: int
    time: timedelta = timedelta()
    """Added to the date's midnight in UTC."""
    is_order_unknown: bool = False
    """Both numbers were parsed day first, and are swapped if the file's order is `mdy`."""

    def to_datetime(self, order: DateOrder) -> datetime | None:
        month, day = (self.day, self.month) if self.is_order_unknown and order == "mdy" else (self.month, self.day)
        try:
            return normalize_timestamp(datetime(self.year, month, day, tzinfo=UTC) + self.time)
        except ValueError, OverflowError:
            raise ValueError(f"{quote_value(self.text)} is not a date: the day or month is out of range") from None


def parse_date(text: str, is_year_first: bool = False) -> ParsedDate:
    """With `is_year_first`, 25/12/05 is read as year/month/day, as East Asian sites write it."""
    try:
        if len(text) > MAX_DATE_LENGTH:
            raise ValueError
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # A spreadsheet's serial day number.
            time = timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
            return ParsedDate(text, *SPREADSHEET_EPOCH.timetuple()[:3], time)
        date_text, time = _split_time(unicodedata.normalize("NFKC", text).lower())
        year, month, day, is_order_unknown = _parse_calendar_date(date_text, is_year_first)
    except ValueError:
        raise ValueError(f"{quote_value(text)} is not a date such as 05/Dec/25 2:05 PM or 2025-12-05 14:05") from None
    return ParsedDate(text, year, month, day, time, is_order_unknown)


def infer_date_order(dates: Iterable[ParsedDate], configured_order: DateOrder | None) -> DateOrder:
    """Return the order that a number above 12 in any of `dates` implies, else `configured_order`."""
    numeric_dates = [date for date in dates if date.is_order_unknown and date.day != date.month]
    day_first = next((date.text for date in numeric_dates if date.day > 12), None)
    month_first = next((date.text for date in numeric_dates if date.month > 12), None)
    if day_first and month_first:
        raise ValueError(
            f"{quote_value(day_first)} has the day first, and {quote_value(month_first)} the month. "
            "Export the file again with one date format"
        )
    if day_first or month_first:
        return "dmy" if day_first else "mdy"
    if numeric_dates and not configured_order:
        raise ValueError(
            f"cannot infer whether {quote_value(numeric_dates[0].text)} has the day or the month first. "
            "Pass --date-order dmy or --date-order mdy"
        )
    return configured_order or "dmy"


def _split_time(text: str) -> tuple[str, timedelta]:
    """Return the date's text, and the time as an offset from that date's midnight in UTC."""
    if day_period := _DAY_PERIOD.search(text):
        text = text.replace(day_period[0], " ")
    if not (time := _TIME.search(text)):
        return text, timedelta()
    hour, minute, second = int(time[1]), int(time[2]), int(time[3] or 0)
    if day_period and hour <= 12:
        hour = hour % 12 + DAY_PERIOD_HOURS["".join(filter(str.isalpha, day_period[0]))]
    if not (offset := _UTC_OFFSET.fullmatch(text[time.end() :].strip())) or hour > 24 or minute > 59 or second > 60:
        raise ValueError
    if offset[1]:
        hour, minute = hour - int(offset[1]), minute - int(offset[1][0] + (offset[2] or "0"))
    return text[: time.start()], timedelta(seconds=hour * 3600 + minute * 60 + second)


@lru_cache(maxsize=16_384)
def _parse_calendar_date(text: str, is_year_first: bool) -> tuple[int, int, int, bool]:
    """Return the year, the month, the day and `is_order_unknown`."""
    first, second, third = (token for token in _DATE_TOKEN.findall(text) if token not in _IGNORED_TOKENS)
    is_numeric = first.isdecimal() and second.isdecimal()
    if (first.isdecimal() and len(first) == 4) or (is_year_first and is_numeric and len(third) < 4):
        return _parse_year(first), _parse_month(second), int(third), False
    if first.isdecimal():
        return _parse_year(third), _parse_month(second), int(first), is_numeric
    return _parse_year(third), _parse_month(first), int(second), False


def _parse_year(text: str) -> int:
    """Map a two-digit year to 1970-2069."""
    if len(text) not in (2, 4):
        raise ValueError
    return int(text) if len(text) == 4 else 1970 + (int(text) - 70) % 100


def _parse_month(text: str) -> int:
    """Accept a number, or a prefix of a month name. A prefix that matches no month or several raises `ValueError`."""
    if text[0].isdecimal():
        return int(text.rstrip("月월"))
    prefix = normalize_name(text)
    (month,) = {month for name, month in _load_month_names() if name.startswith(prefix)}
    return month


@cache
def _load_month_names() -> set[tuple[str, int]]:
    return set(NON_CLDR_MONTH_NAMES.items()) | {
        (normalize_name(name), month)
        for locale in MONTH_LOCALES
        for names in (
            get_month_names("wide", "format", locale),
            get_month_names("wide", "stand-alone", locale),
            get_month_names("abbreviated", "format", locale),
        )
        for month, name in names.items()
    }
