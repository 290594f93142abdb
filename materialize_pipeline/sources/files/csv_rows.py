"""Reads the rows of a CSV file as spreadsheets save it: in several encodings and delimiters, below title lines."""

import csv
import io
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice

import charset_normalizer

from materialize_pipeline.sources.files.headers import ColumnIndexes
from materialize_pipeline.sources.files.reading import MAX_LINE_CHARACTERS, FileFormatError, iter_lines

MAX_COLUMNS = 20_000
MAX_HEADER_LINE = 30
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
DELIMITERS = ",;\t|"

type ColumnMatcher = Callable[[Sequence[str]], ColumnIndexes]


class MissingColumnsError(Exception):
    """No line is a complete header. `fields` are the required fields that the best candidate lacks."""

    def __init__(self, fields: list[str]) -> None:
        super().__init__(fields)
        self.fields = fields


def decode_lines(data: bytes, notes: list[str]) -> Iterator[str]:
    # These arguments disable the statistical scoring, which misreads short files. Validity alone then decides.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if match is None:
        raise FileFormatError(
            "the file is neither Unicode nor Windows-1252 text. In a spreadsheet, save it as CSV UTF-8"
        )
    if match.encoding == "cp1252":
        notes.append(
            "The file is not Unicode, and was read as windows-1252. If its text looks wrong, save it as CSV UTF-8."
        )
    # Each part of a concatenated file can start with a byte order mark.
    return (line.removeprefix("\ufeff") for line in iter_lines(io.TextIOWrapper(io.BytesIO(data), match.encoding)))


def read_csv_rows(
    lines: Iterator[str], match_columns: ColumnMatcher, required_fields: Collection[str]
) -> tuple[str, Iterator[tuple[int, list[str]]]]:
    """Return the delimiter, and the line number and cells of each non-blank row. The first row is the header."""
    first_lines = list(islice(lines, MAX_HEADER_LINE))
    header_index, delimiter = _find_header(first_lines, match_columns, required_fields)
    return delimiter, _iter_csv_rows(chain(first_lines[header_index:], lines), delimiter, header_index)


def get_cell(cells: list[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def _iter_csv_rows(lines: Iterator[str], delimiter: str, skipped_line_count: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each non-blank row."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = skipped_line_count + 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise FileFormatError(f"a row may have {MAX_COLUMNS:,} columns at most", f"line {line_number}")
            if any(map(str.strip, cells)):
                yield line_number, cells
            line_number = skipped_line_count + reader.line_num + 1
    except csv.Error as error:
        message = f"a quoted cell is malformed ({error}). Export the file again"
        raise FileFormatError(message, f"line {line_number}") from None


def _find_header(lines: list[str], match_columns: ColumnMatcher, required_fields: Collection[str]) -> tuple[int, str]:
    """Return the index of the header in `lines`, and its delimiter."""
    best_columns: ColumnIndexes = {}
    for line_index, line in enumerate(lines):
        for delimiter in DELIMITERS:
            cells = line.split(delimiter, MAX_COLUMNS) if delimiter in line or not best_columns else []
            columns = match_columns([cell.strip().strip('"') for cell in cells])
            if all(field in columns for field in required_fields):
                return line_index, delimiter
            best_columns = max(best_columns, columns, key=len)
    raise MissingColumnsError([field for field in required_fields if field not in best_columns])
