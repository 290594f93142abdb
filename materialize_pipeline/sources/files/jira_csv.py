"""Reads Jira's CSV export, including one that a spreadsheet has saved again."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from materialize_pipeline.domain.ids import TRACKER_KEY_PATTERN
from materialize_pipeline.domain.items import Item
from materialize_pipeline.settings import FilesSettings
from materialize_pipeline.sources.files.cleared_fields import CSV_FIELDS, mark_cleared_fields
from materialize_pipeline.sources.files.csv_rows import MissingColumnsError, decode_lines, get_cell, read_csv_rows
from materialize_pipeline.sources.files.dates import DateOrder, ParsedDate, infer_date_order, parse_date
from materialize_pipeline.sources.files.headers import ColumnIndexes, HeaderMatcher
from materialize_pipeline.sources.files.reading import FileFormatError, check_file_size
from materialize_pipeline.sources.jira.workflow import is_issue_done
from materialize_pipeline.sources.normalization import normalize_tracker_key
from materialize_pipeline.text import quote_value

MAX_FILE_BYTES = 200_000_000
MAX_ROWS = 250_000
REQUIRED_HEADERS = {"key": "Issue key", "title": "Summary"}
DATE_FIELDS = ("created_at", "updated_at", "closed_at")
STATUS_FIELDS = {"status", "status_category", "resolution", "closed_at"}
FIRST_CJK_CHARACTER = "\u3000"


class IssueRow(Struct, frozen=True):
    line_number: int
    key: str
    values: dict[str, list[str]]
    """The non-blank cells of each field that has a column."""
    dates: dict[str, ParsedDate]
    has_missing_cells: bool

    def get_value(self, field: str) -> str:
        """Return the field's first non-blank cell, or the empty string."""
        return values[0] if (values := self.values.get(field)) else ""

    def to_item(self, date_order: DateOrder, keys_by_id: dict[str, str]) -> Item:
        is_done = is_issue_done(
            self.get_value("status"),
            self.get_value("status_category"),
            self.get_value("resolution") if "resolution" in self.values else None,
            has_resolution_date="closed_at" in self.dates,
        )
        parents = (cell.strip() for cell in chain(self.values.get("parent", ()), self.values.get("epic", ())))
        parent_keys = (keys_by_id.get(parent, parent) for parent in parents)
        labels = (label.strip() for cell in self.values.get("labels", ()) for label in cell.split(","))
        item = Item(
            id=self.key,
            kind="issue",
            title=self.get_value("title"),
            body=self.get_value("body"),
            type=self.get_value("type").strip(),
            labels=tuple(dict.fromkeys(filter(None, labels))) if "labels" in self.values else None,
            parent=next((normalize_tracker_key(key) for key in parent_keys if TRACKER_KEY_PATTERN.fullmatch(key)), ""),
            parent_title=self.get_value("parent_title"),
            author=self.get_value("author").strip(),
            created_at=self._get_timestamp("created_at", date_order),
            closed_at=self._get_timestamp("closed_at", date_order) if is_done else None,
            updated_at=self._get_timestamp("updated_at", date_order),
            done=is_done,
        )
        # A parent's numeric id that this file cannot resolve does not clear the parent.
        has_parent_cell = self.get_value("parent") or self.get_value("epic")
        columns = self.values.keys() - {"parent", "epic"} if has_parent_cell else self.values
        return mark_cleared_fields(item, columns, CSV_FIELDS)

    def _get_timestamp(self, field: str, date_order: DateOrder) -> datetime | None:
        return self.dates[field].to_datetime(date_order) if field in self.dates else None


def read_jira_csv(path: Path, settings: FilesSettings, notes: list[str]) -> Iterator[Item]:
    check_file_size(path, MAX_FILE_BYTES)
    data = path.read_bytes()
    rows = list(islice(_iter_issue_rows(decode_lines(data, notes), HeaderMatcher(settings.columns)), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise FileFormatError(f"the file has more than {MAX_ROWS:,} issues. Export it in several parts")
    if [row.has_missing_cells for row in rows[-2:]] == [False, True] and b"\n" not in data[-2:]:
        raise FileFormatError(
            "the file ends in the middle of this row. Export it again", f"line {rows[-1].line_number}"
        )
    try:
        date_order = infer_date_order((date for row in rows for date in row.dates.values()), settings.date_order)
    except ValueError as error:
        raise FileFormatError(str(error)) from None
    keys_by_id = {row.get_value("id").strip(): row.key for row in rows}
    for row in rows:
        try:
            yield row.to_item(date_order, keys_by_id)
        except ValueError as error:
            raise FileFormatError(str(error), f"line {row.line_number}") from None
    if rows and "created_at" not in rows[0].values:
        notes.append("The file has no Created column, so its issues have no dates. [files.columns] maps other headers.")
    if rows and STATUS_FIELDS.isdisjoint(rows[0].values):
        notes.append("The file has no Status or Resolved column, so its issues count only with linked work.")


def _iter_issue_rows(lines: Iterator[str], header_matcher: HeaderMatcher) -> Iterator[IssueRow]:
    try:
        _, rows = read_csv_rows(lines, header_matcher.match_columns, REQUIRED_HEADERS)
    except MissingColumnsError as error:
        missing_headers = " and the column ".join(REQUIRED_HEADERS[field] for field in error.fields)
        raise FileFormatError(
            f"read as a Jira CSV export, the file lacks the column {missing_headers}. Export it with them, or map its "
            f'headers under [files.columns] in materialize.toml: "My header" = "{error.fields[0]}". '
            "If it is a workbook, save it as CSV. docs/sources.md lists the formats"
        ) from None
    header: list[str] = []
    columns: ColumnIndexes = {}
    for line_number, cells in rows:
        key = get_cell(cells, columns["key"][0]) if columns else ""
        # Jira exports 1,000 issues at a time. Concatenated exports repeat the header, possibly with other columns.
        if not TRACKER_KEY_PATTERN.fullmatch(key.strip()):
            matched_columns = header_matcher.match_columns(cells)
            if REQUIRED_HEADERS.keys() <= matched_columns.keys():
                header, columns = cells, matched_columns
                continue
        if columns and not key and not any(get_cell(cells, index).strip() for index in chain(*columns.values())):
            continue  # Only unmapped columns have values. A column that the user added can extend below the last issue.
        try:
            yield _parse_issue_row(line_number, cells, header, columns)
        except ValueError as error:
            raise FileFormatError(str(error), f"line {line_number}") from None


def _parse_issue_row(line_number: int, cells: list[str], header: list[str], columns: ColumnIndexes) -> IssueRow:
    if any(map(str.strip, cells[len(header) :])):
        raise ValueError(
            f"the row has {len(cells)} cells, but the header has {len(header)}. Quote cells that contain the delimiter"
        )
    values = {
        field: [cells[index] for index in indexes if index < len(cells) and cells[index].strip()]
        for field, indexes in columns.items()
    }
    is_year_first = header[columns["title"][0]] >= FIRST_CJK_CHARACTER
    dates = {}
    field = "key"
    try:
        key = normalize_tracker_key(get_cell(cells, columns[field][0]))
        for field in DATE_FIELDS:
            if texts := values.get(field):
                dates[field] = parse_date(texts[0].strip(), is_year_first)
    except ValueError as error:
        raise ValueError(f"in column {quote_value(header[columns[field][0]])}, {error}") from None
    return IssueRow(line_number, key, values, dates, has_missing_cells=len(cells) < len(header))
