"""Stored items."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from materialize_pipeline.warehouse.client import Warehouse

MAX_FILTER_IDS = 10_000
"""Above this number of ids, a full scan is faster than an `IN` filter."""


class ItemRow(Struct, kw_only=True, omit_defaults=True, gc=False):
    item_id: str
    version: int
    deleted: int = 0
    kind: str = ""
    repo: str = ""
    title: str = ""
    body: str = ""
    type: str = ""
    labels: tuple[str, ...] = ()
    parent: str = ""
    author: str = ""
    is_bot: bool = False
    url: str = ""
    created_at: datetime | None = None
    closed_at: datetime | None = None
    node: str = ""
    digest: str = ""
    records: str = ""
    sources: tuple[str, ...] = ()
    source_digests: tuple[str, ...] = ()


class ItemText(Struct, gc=False):
    """One text column of an item."""

    item_id: str
    text: str


class NodeRow(Struct, gc=False):
    node: str
    digest: str


class DatedCommit(NamedTuple):
    epoch_seconds: int
    item_id: str
    digest: str


def publish_items(warehouse: Warehouse, rows: Iterable[ItemRow]) -> None:
    warehouse.publish("items", rows)


def get_items_version(warehouse: Warehouse) -> int:
    return warehouse.fetch_scalar(int, "SELECT max(version) FROM items")


def get_graph_input_versions(warehouse: Warehouse) -> list[tuple[int, int]]:
    """Return one row: the latest version of the items, and of the overrides."""
    query = "SELECT (SELECT max(version) FROM items), (SELECT max(version) FROM choices WHERE kind = 'override')"
    return warehouse.rows(tuple[int, int], query)


def list_repos(warehouse: Warehouse) -> set[str]:
    return set(warehouse.fetch_column(str, "SELECT DISTINCT repo FROM items FINAL WHERE repo != ''"))


def read_source_digests(warehouse: Warehouse, source: str) -> dict[str, str]:
    """Return the digest of each item as `source` last synced it, by item id."""
    query = """SELECT item_id, source_digests[indexOf(sources, %(source)s)] AS text
        FROM items FINAL WHERE has(sources, %(source)s)"""
    return {row.item_id: row.text for row in warehouse.iter_rows(ItemText, query, source=source)}


def read_shared_records(warehouse: Warehouse, source: str, item_ids: Collection[str]) -> dict[str, str]:
    """Return the encoded records of those `item_ids` that a source other than `source` has synced."""
    query = "SELECT item_id, records FROM items FINAL WHERE item_id IN %(ids)s AND sources != [%(source)s]"
    return dict(warehouse.rows(tuple[str, str], query, ids=list(item_ids), source=source))


def has_other_source(warehouse: Warehouse, source: str) -> bool:
    query = "SELECT count() FROM (SELECT 1 FROM items WHERE sources != [%(source)s] AND NOT deleted LIMIT 1)"
    return bool(warehouse.fetch_scalar(int, query, source=source))


def are_commits_in_other_repos(warehouse: Warehouse, source: str) -> bool:
    """Return whether `source` has commits, and other sources have all their shas under another repository's name."""
    commits = "FROM items FINAL WHERE kind = 'commit'"
    sha = "splitByChar('@', item_id)[-1]"
    query = f"""SELECT count() > 0 AND count() = countIf({sha} IN (
            SELECT {sha} {commits} AND NOT has(sources, %(source)s)))
        {commits} AND has(sources, %(source)s)"""
    return bool(warehouse.fetch_scalar(int, query, source=source))


def iter_records(warehouse: Warehouse, item_ids: Collection[str] | None) -> Iterator[ItemText]:
    """Stream the encoded records of `item_ids`, or of all items if it is None."""
    query = "SELECT item_id, records AS text FROM items FINAL"
    if item_ids is not None and len(item_ids) <= MAX_FILTER_IDS:
        return warehouse.iter_rows(ItemText, f"{query} WHERE item_id IN %(ids)s", ids=list(item_ids))
    return (row for row in warehouse.iter_rows(ItemText, query) if item_ids is None or row.item_id in item_ids)


def iter_nodes(warehouse: Warehouse) -> Iterator[NodeRow]:
    return warehouse.iter_rows(NodeRow, "SELECT node, digest FROM items FINAL")


def list_dated_commits(warehouse: Warehouse) -> list[DatedCommit]:
    query = "SELECT ifNull(toInt64(created_at), 0), item_id, digest FROM items FINAL WHERE kind = 'commit'"
    return warehouse.rows(DatedCommit, query)
