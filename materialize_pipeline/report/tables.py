"""Aligned text tables. Importing this module imports rich."""

import io
import sys
from collections.abc import Container, Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from materialize_pipeline.text import sanitize_line


def render_table(
    headers: Sequence[str] | None, rows: Iterable[Sequence[str]], *, right_aligned: Container[int] = ()
) -> str:
    """Return one line for `headers`, unless it is None, and one for each row, without a final newline.

    `right_aligned` contains zero-based column indexes. Cells are plain text: they lose control characters, and are
    never parsed as markup, wrapped or truncated.
    """
    lines = [*([headers] if headers else []), *rows]
    column_count = max(map(len, lines), default=0)
    columns = (Column(justify="right" if index in right_aligned else "left") for index in range(column_count))
    table = Table.grid(*columns, padding=(0, 2))
    for cells in lines:
        table.add_row(*(Text(sanitize_line(cell)) for cell in cells))
    output = io.StringIO()
    Console(file=output, width=sys.maxsize, height=1, color_system=None, force_jupyter=False).print(table)
    return "\n".join(map(str.rstrip, output.getvalue().splitlines()))
