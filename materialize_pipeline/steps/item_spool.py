"""Random access to stored items, which are read in one scan and buffered in a temporary file."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from materialize_pipeline.domain.items import Item
from materialize_pipeline.sources.merge import SourceRecord, decode_records, merge_records
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.items import ItemText, iter_records


class ItemSpool:
    def __init__(self, file: BinaryIO, rows: Iterable[ItemText]) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}
        offset = 0
        for row in rows:
            self._offsets[row.item_id] = offset
            offset += file.write(f"{row.text}\n".encode())

    @property
    def item_ids(self) -> Collection[str]:
        return self._offsets.keys()

    def read_records(self, item_id: str) -> list[SourceRecord]:
        self._file.seek(self._offsets[item_id])
        return decode_records(self._file.readline())

    def read_item(self, item_id: str) -> Item | None:
        return merge_records(self.read_records(item_id)) if item_id in self._offsets else None


@contextmanager
def spool_items(warehouse: Warehouse, item_ids: Collection[str] | None) -> Iterator[ItemSpool]:
    """Spool `item_ids`, or all items if it is None."""
    with tempfile.TemporaryFile(dir=warehouse.temp_directory) as file:
        yield ItemSpool(file, iter_records(warehouse, item_ids))
