"""Runs a user's query, read-only."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from materialize_pipeline.errors import InputError
from materialize_pipeline.warehouse.client import QueryError, ReadOnlyError, Warehouse

OUTPUT_FORMATS = {"table": "PrettyCompactNoEscapesMonoBlock", "csv": "CSVWithNames", "jsonl": "JSONEachRow"}
"""ClickHouse's format names, by the values of `sql --format`."""


@contextmanager
def open_user_query(warehouse: Warehouse, query: str, output_format: str) -> Iterator[BinaryIO]:
    """Stream the result of `query`. Raise `InputError` if it is invalid, writes, or sets its own output."""
    try:
        # formatQuery rejects multiple statements, and starts each clause on a new line.
        statement = warehouse.fetch_scalar(str, "SELECT formatQuery(%(query)s)", query=query)
        if re.search(r"^(INTO OUTFILE|FORMAT) ", statement, re.MULTILINE):
            raise InputError("FORMAT and INTO OUTFILE are not allowed. Use --format, or the `export` command.")
        with warehouse.open_stream(statement, OUTPUT_FORMATS[output_format], read_only=True) as result:
            yield result
    except ReadOnlyError:
        raise InputError("`sql` runs only read-only queries.") from None
    except QueryError as error:
        raise InputError(str(error)) from None
