"""Counts the changed source lines of a Jupyter notebook, without its outputs and metadata."""

from collections import Counter

import msgspec
from msgspec import Struct

from materialize_pipeline.sources.git.blob_reader import BlobReader
from materialize_pipeline.sources.git.log import FileDiff

MAX_NOTEBOOK_BYTES = 100 << 20


class _Cell(Struct):
    source: str | list[str] = ""
    input: str | list[str] = ""
    """A code cell's source in nbformat 3."""


class _Notebook(Struct):
    cells: list[_Cell] = []
    worksheets: list[_Notebook] = []
    """Contain the cells in nbformat 3."""


def discount_notebook_outputs(change: FileDiff, blobs: BlobReader) -> None:
    """A side that is not a valid notebook, as with conflict markers, gives no measure, and the change counts 0."""
    try:
        old_lines, new_lines = (_count_source_lines(blob, blobs) for blob in (change.old_blob, change.new_blob))
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        change.limit_written_lines()
    else:  # Not limited to the raw counts: a notebook may be a single line of JSON.
        change.written_added, change.written_deleted = (new_lines - old_lines).total(), (old_lines - new_lines).total()


def _count_source_lines(blob: bytes, blobs: BlobReader) -> Counter[str]:
    content = blobs.read(blob, MAX_NOTEBOOK_BYTES) if blob else b""
    notebook = msgspec.json.decode(content or b"{}", type=_Notebook)
    cells = (cell for sheet in (notebook, *notebook.worksheets) for cell in sheet.cells)
    return Counter("".join(line.split()) for cell in cells for line in "".join(cell.source or cell.input).splitlines())
