"""Writes a view as CSV, JSON lines or Parquet, and the result of `sql`. Views are streamed in constant memory."""

import io
import re
import shutil
from collections.abc import Callable
from typing import BinaryIO

import msgspec

from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.export import fetch_arrow_schema, list_view_columns, open_csv_rows, open_json_rows

ROW_GROUP_BYTES = 8 << 20

_CONTROL_CHARACTER_PATTERN = re.compile(rb"[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


def write_csv(warehouse: Warehouse, view: str, file: BinaryIO) -> None:
    columns = list_view_columns(warehouse, view)
    file.write(",".join(column.name for column in columns).encode() + b"\n")
    with open_csv_rows(warehouse, view, columns) as rows:
        shutil.copyfileobj(rows, file)


def write_jsonl(warehouse: Warehouse, view: str, file: BinaryIO) -> None:
    with open_json_rows(warehouse, view) as rows:
        shutil.copyfileobj(rows, file)


def write_parquet(warehouse: Warehouse, view: str, file: BinaryIO) -> None:
    """Convert JSON rows with pyarrow, because the embedded engine would build the whole Parquet file in memory."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.ipc.open_file(fetch_arrow_schema(warehouse, view)).schema
    json_schema = pa.schema(
        field.with_type(pa.string()) if pa.types.is_temporal(field.type) else field for field in schema
    )
    decoder = msgspec.json.Decoder()
    with open_json_rows(warehouse, view) as rows, pq.ParquetWriter(file, schema) as writer:
        reader = io.BufferedReader(rows, 1 << 20)  # type: ignore[type-var]
        while lines := reader.readlines(ROW_GROUP_BYTES):
            writer.write_table(pa.Table.from_pylist(decoder.decode_lines(b"".join(lines)), json_schema).cast(schema))


WRITERS: dict[str, Callable[[Warehouse, str, BinaryIO], None]] = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "parquet": write_parquet,
}


def write_query_result(result: BinaryIO, output_format: str, file: BinaryIO) -> None:
    """The `table` format is for a terminal, so it loses the control characters in stored text."""
    if output_format == "table":
        file.write(_CONTROL_CHARACTER_PATTERN.sub(b"", result.read()))
    else:
        shutil.copyfileobj(result, file)
