"""Writes items: each source's record merged with those of other sources. The caller must hold the items lock."""

from collections.abc import Collection, Iterable, Iterator
from itertools import batched, chain

import msgspec
from msgspec.structs import replace

from materialize_pipeline.domain.digests import compute_item_digest
from materialize_pipeline.domain.items import Item
from materialize_pipeline.graph.node import build_node
from materialize_pipeline.planning.freshness import hash_node_config
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline.sources.contract import SourceRank
from materialize_pipeline.sources.merge import SourceRecord, decode_records, merge_records, update_file_record
from materialize_pipeline.steps.item_spool import spool_items
from materialize_pipeline.warehouse import items
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.items import ItemRow
from materialize_pipeline.warehouse.state import NodeMarker, get_next_version

type _Change = tuple[str, SourceRecord | None]
"""An item id and the source's new record, or None if the source has removed the item."""


class SourceStore:
    """The stored records of one source. Only changed items are written."""

    def __init__(self, warehouse: Warehouse, source: str, rank: SourceRank, graph_settings: GraphSettings) -> None:
        self._warehouse, self._source, self._rank, self._graph_settings = warehouse, source, rank, graph_settings
        self._version = items.get_items_version(warehouse)
        self._has_other_source = items.has_other_source(warehouse, source)
        self.digests = items.read_source_digests(warehouse, source)
        self._initial_digests = dict(self.digests)
        self._reread_ids: set[str] = set()
        """The ids whose stored record the file still contains. A later line replaces it, whatever its update time."""

    @property
    def changed_count(self) -> int:
        return sum(self._initial_digests.get(item_id) != digest for item_id, digest in self.digests.items())

    @property
    def removed_count(self) -> int:
        return len(self._initial_digests.keys() - self.digests.keys())

    def read(self, item_ids: Collection[str]) -> dict[str, Item]:
        """Return this source's own version of each of `item_ids` that it has stored."""
        return {item_id: record.item for item_id, record in self._read_records(item_ids).items()}

    def write(self, synced_items: Iterable[Item], removed_ids: Iterable[str]) -> None:
        """Store both atomically."""
        self._version = get_next_version(self._version)
        changes = chain(self._iter_updates(synced_items), self._iter_removals(removed_ids))
        items.publish_items(self._warehouse, self._build_rows(changes))

    def _read_records(self, item_ids: Collection[str]) -> dict[str, SourceRecord]:
        rows = items.iter_records(self._warehouse, item_ids) if item_ids else ()
        records = (record for row in rows for record in decode_records(row.text))
        return {record.item.id: record for record in records if record.source == self._source}

    def _iter_updates(self, synced_items: Iterable[Item]) -> Iterator[_Change]:
        for item in synced_items:
            digest, is_export = compute_item_digest(item), item.cleared_fields is not None
            if item.updated_at and not is_export and self._initial_digests.get(item.id) == digest:
                self._reread_ids.add(item.id)
            if is_export or self.digests.get(item.id) != digest:  # The digest omits `cleared_fields`.
                self.digests[item.id] = digest
                yield item.id, SourceRecord(self._source, self._rank, self._version, digest, item)

    def _iter_removals(self, removed_ids: Iterable[str]) -> Iterator[_Change]:
        for item_id in removed_ids:
            if self.digests.pop(item_id, None):
                yield item_id, None

    def _combine_with_stored(self, changes: dict[str, SourceRecord | None]) -> None:
        """Combine a file's new records in `changes` with its stored ones, and remove the exports that add nothing."""
        new_records = {
            item_id: record
            for item_id, record in changes.items()
            if record
            and item_id in self._initial_digests
            and item_id not in self._reread_ids
            and (record.item.updated_at or record.item.cleared_fields is not None)
        }
        for item_id, stored_record in self._read_records(new_records).items():
            changes[item_id] = record = update_file_record(stored_record, new_records[item_id])
            self.digests[item_id] = record.digest
            if record is stored_record and new_records[item_id].item.cleared_fields is not None:
                del changes[item_id]

    def _build_rows(self, changes: Iterator[_Change]) -> Iterator[ItemRow]:
        for batch in map(dict, batched(changes, items.MAX_FILTER_IDS, strict=False)):
            if self._rank is SourceRank.FILE:
                self._combine_with_stored(batch)
            if not batch:
                continue
            shared = items.read_shared_records(self._warehouse, self._source, batch) if self._has_other_source else {}
            for item_id, new_record in batch.items():
                records = {record.source: record for record in decode_records(shared.get(item_id, "[]"))}
                old_record = records.pop(self._source, None)
                if new_record:
                    # A file that repeats an id can end on the stored value, which must then keep its version.
                    is_same = old_record and replace(new_record, version=old_record.version) == old_record
                    records[self._source] = old_record if old_record and is_same else new_record
                yield _build_row(item_id, list(records.values()), self._version, self._graph_settings)


def refresh_nodes(warehouse: Warehouse, graph_settings: GraphSettings) -> None:
    """Rebuild every stored node if `graph_settings` or the node version has changed."""
    config_digest = hash_node_config(graph_settings)
    if NodeMarker.read(warehouse).config_digest != config_digest:
        NodeMarker().write(warehouse)  # After a crash below, the marker matches no configuration.
        version = get_next_version(items.get_items_version(warehouse))
        with spool_items(warehouse, None) as spool:
            items.publish_items(
                warehouse,
                (
                    _build_row(item_id, spool.read_records(item_id), version, graph_settings)
                    for item_id in spool.item_ids
                ),
            )
        NodeMarker(config_digest).write(warehouse)


def rename_source_records(warehouse: Warehouse, source: str, new_name: str, graph_settings: GraphSettings) -> None:
    """Move the records of `source` to `new_name`, atomically and with their versions."""
    version = get_next_version(items.get_items_version(warehouse))

    def rename_records(records: list[SourceRecord]) -> list[SourceRecord]:
        return [replace(record, source=new_name) if record.source == source else record for record in records]

    with spool_items(warehouse, items.read_source_digests(warehouse, source)) as spool:
        rows = (
            _build_row(item_id, rename_records(spool.read_records(item_id)), version, graph_settings)
            for item_id in spool.item_ids
        )
        items.publish_items(warehouse, rows)


def publish_records(
    warehouse: Warehouse, records_by_item: Iterable[tuple[str, list[SourceRecord]]], graph_settings: GraphSettings
) -> None:
    """Replace all records of each item, atomically and with their versions."""
    version = get_next_version(items.get_items_version(warehouse))
    rows = (_build_row(item_id, records, version, graph_settings) for item_id, records in records_by_item)
    items.publish_items(warehouse, rows)


def _build_row(item_id: str, records: list[SourceRecord], version: int, graph_settings: GraphSettings) -> ItemRow:
    if not records:
        return ItemRow(item_id=item_id, version=version, deleted=1)
    item = merge_records(records)
    node = build_node(item, graph_settings)
    return ItemRow(
        item_id=item_id,
        version=version,
        kind=item.kind,
        repo=item.repo,
        title=item.title,
        body=item.body,
        type=item.type,
        labels=item.labels or (),
        parent=item.parent,
        author=item.author,
        is_bot=node.is_bot or node.is_agent,
        url=item.url,
        created_at=item.created_at,
        closed_at=item.closed_at,
        node=msgspec.json.encode(node).decode(),
        digest=records[0].digest if len(records) == 1 and not records[0].earlier else compute_item_digest(item),
        records=msgspec.json.encode(records).decode(),
        sources=tuple(record.source for record in records),
        source_digests=tuple(record.digest for record in records),
    )
