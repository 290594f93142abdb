"""Streams a whole view. `view` must be a key of `VIEWS`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from msgspec import Struct

from materialize_pipeline.warehouse.client import Warehouse

# Spreadsheets skip leading whitespace before they look for a formula.
_FORMULA_PATTERN_SQL = r"'^([\\t\\r\\n]|\\s*[=+@-])'"


class ViewColumn(Struct, frozen=True):
    name: str
    type: str


def list_view_columns(warehouse: Warehouse, view: str) -> list[ViewColumn]:
    return warehouse.rows(ViewColumn, f"DESCRIBE {view}")


def open_csv_rows(warehouse: Warehouse, view: str, columns: Sequence[ViewColumn]) -> AbstractContextManager[BinaryIO]:
    """Stream `columns` as CSV, without a header."""
    return warehouse.open_stream(f"SELECT {', '.join(map(_build_csv_expression, columns))} FROM {view}", "CSV")


def open_json_rows(warehouse: Warehouse, view: str) -> AbstractContextManager[BinaryIO]:
    return warehouse.open_stream(f"SELECT * FROM {view}", "JSONEachRow")


def fetch_arrow_schema(warehouse: Warehouse, view: str) -> bytes:
    """Return an Arrow IPC file that has the view's schema and no rows."""
    query = f"SELECT * FROM {view} LIMIT 0 SETTINGS output_format_arrow_string_as_string = 1"
    return warehouse.fetch_bytes(query, "Arrow")


def _build_csv_expression(column: ViewColumn) -> str:
    """Encode arrays and maps as JSON. Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    name = column.name
    if column.type.startswith(("Array", "Map")):
        return f"toJSONString({name})"
    if "String" in column.type:
        return f"if(match({name}, {_FORMULA_PATTERN_SQL}), concat('\\'', {name}), {name})"
    return name
