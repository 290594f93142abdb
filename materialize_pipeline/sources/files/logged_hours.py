"""Reads a CSV file of the hours logged on tickets: the labels of `evaluate --effort`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.files.csv_rows import MissingColumnsError, decode_lines, get_cell, read_csv_rows
from materialize_pipeline.sources.files.headers import ColumnIndexes
from materialize_pipeline.sources.files.reading import FileFormatError, check_file_size, translate_read_errors
from materialize_pipeline.sources.jira.workflow import normalize_name
from materialize_pipeline.sources.normalization import normalize_item_id, normalize_repo
from materialize_pipeline.text import format_count, quote_value

MAX_FILE_BYTES = 50_000_000
MAX_ROW_HOURS = 1_000_000
REQUIRED_FIELDS = ("key", "hours")

_HEADERS_BY_FIELD = {
    "key": ("key", "issue key", "work item key"),
    "hours": ("hours", "logged hours"),
    "type": ("type", "issue type", "work type"),
    "repository": ("repository", "repo"),
}
_FIELDS_BY_HEADER = {normalize_name(name): field for field, names in _HEADERS_BY_FIELD.items() for name in names}
_TOTAL_LABELS = {"total", "totals", "grand total", "sum"}
_DURATION = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d))?")
_NUMBER_PATTERNS = {
    separator: re.compile(
        rf"(?=.?\d)([1-9]\d{{0,2}}(?:[{grouping}\s'’]\d{{3}})+|\d*)(?:[{separator}](\d*))?(e[+-]?\d\d?)?\s*h?",
        re.IGNORECASE,
    )
    for separator, grouping in (".,", ",.")
}
"""By decimal separator. The groups are the integer part, the fraction and the exponent."""


class LoggedTicket(Struct, frozen=True):
    hours: float
    type: str = ""
    repository: str = ""


class _Row(Struct, frozen=True):
    line_number: int
    key: str
    hours: str
    type: str
    repository: str


def read_logged_hours(path: Path, notes: list[str]) -> dict[str, LoggedTicket]:
    """Return the tickets that have hours, by item id, and append warnings to `notes`. A key's rows are added up."""
    tickets: dict[str, LoggedTicket] = {}
    with translate_read_errors(path):
        check_file_size(path, MAX_FILE_BYTES)
        try:
            delimiter, csv_rows = read_csv_rows(decode_lines(path.read_bytes(), notes), _match_columns, REQUIRED_FIELDS)
        except MissingColumnsError as error:
            raise FileFormatError(
                f"the file lacks the column `{'` and the column `'.join(error.fields)}`. Expected a CSV file with "
                "`key` and `hours`, and optionally `type` and `repository`"
            ) from None
        all_rows = list(_iter_rows(csv_rows))
        rows = [row for row in all_rows if row.key and row.hours and row.key.casefold().strip(":") not in _TOTAL_LABELS]
        for row, hours in zip(rows, _parse_hours_column(rows, delimiter), strict=True):
            ticket_id = _parse_ticket_id(row)
            previous = tickets.get(ticket_id, LoggedTicket(0))
            tickets[ticket_id] = LoggedTicket(
                previous.hours + hours, previous.type or row.type, previous.repository or row.repository
            )
    if skipped_count := len(all_rows) - len(rows):
        notes.append(f"Skipped {format_count(skipped_count, 'row')} without a ticket's key or without hours.")
    if not (tickets := {ticket_id: ticket for ticket_id, ticket in tickets.items() if ticket.hours}):
        raise InputError(f"{path} has no row with a key and more than 0 hours.")
    return tickets


def _match_columns(headers: Sequence[str]) -> ColumnIndexes:
    columns: ColumnIndexes = {}
    for index, header in enumerate(headers):
        if field := _FIELDS_BY_HEADER.get(normalize_name(header)):
            columns.setdefault(field, []).append(index)
    return columns


def _iter_rows(csv_rows: Iterator[tuple[int, list[str]]]) -> Iterator[_Row]:
    _, header = next(csv_rows)
    columns = _match_columns(header)
    for line_number, cells in csv_rows:
        if all(field in (repeated_columns := _match_columns(cells)) for field in REQUIRED_FIELDS):
            header, columns = cells, repeated_columns  # Concatenated files repeat the header.
        elif any(map(str.strip, cells[len(header) :])):
            raise FileFormatError(
                f"the row has {len(cells)} cells, but the header has {len(header)}. "
                "Quote cells that contain the delimiter",
                f"line {line_number}",
            )
        else:
            values = dict.fromkeys(_HEADERS_BY_FIELD, "")
            values |= {field: get_cell(cells, indexes[0]).strip() for field, indexes in columns.items()}
            yield _Row(line_number, **values)


def _parse_ticket_id(row: _Row) -> str:
    try:
        return normalize_item_id(row.key, normalize_repo(row.repository) if row.repository else "")
    except ValueError as error:
        raise FileFormatError(str(error), f"line {row.line_number}") from None


def _parse_hours_column(rows: Sequence[_Row], delimiter: str) -> list[float]:
    """Use the decimal separator that fits every row. `1.250` fits both, and is a decimal if commas separate cells."""
    columns: dict[str, list[float]] = {separator: [] for separator in _NUMBER_PATTERNS}
    for row in rows:
        for separator in list(columns):
            if (hours := _parse_hours(row.hours, separator)) is None:
                del columns[separator]
            else:
                columns[separator].append(hours)
        if not columns or min(values[-1] for values in columns.values()) > MAX_ROW_HOURS:
            raise FileFormatError(
                f"in column `hours`, {quote_value(row.hours)} is not a number from 0 to {MAX_ROW_HOURS:,}, such as "
                "1.5, 1,5 or 1:30. All rows must use the same decimal separator",
                f"line {row.line_number}",
            )
    if len(columns) > 1:
        for row, point_hours, comma_hours in zip(rows, columns["."], columns[","], strict=True):
            if point_hours != comma_hours and (delimiter != "," or "," in row.hours):
                raise FileFormatError(
                    f"in column `hours`, {quote_value(row.hours)} can mean {point_hours:g} or {comma_hours:g}. "
                    "Write it with two decimals",
                    f"line {row.line_number}",
                )
    return next(iter(columns.values()))


def _parse_hours(text: str, decimal_separator: str) -> float | None:
    if duration := _DURATION.fullmatch(text):
        return sum(int(part or 0) / 60.0**index for index, part in enumerate(duration.groups()))
    number = _NUMBER_PATTERNS[decimal_separator].fullmatch(text)
    return float(f"0{re.sub(r'\D', '', number[1])}.{number[2] or 0}{number[3] or ''}") if number else None
