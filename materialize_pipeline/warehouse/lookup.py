"""Finds the item that user input refers to, and the unit that contains an item."""

from msgspec import Struct

from materialize_pipeline.domain.abbreviations import SelectorKind, parse_item_selectors
from materialize_pipeline.errors import InputError
from materialize_pipeline.text import format_names
from materialize_pipeline.warehouse.client import Warehouse

MAX_MATCHES = 1000

_SELECT_IDS = """SELECT DISTINCT item_id FROM (
    SELECT item_id FROM items FINAL WHERE kind IN ('issue', 'pr', 'commit')
    UNION ALL SELECT arrayJoin(unsynced.item_id) FROM units FINAL
)"""
_QUERIES: dict[SelectorKind, str] = {
    "url": "SELECT item_id FROM items FINAL WHERE url = %(value)s",
    "id": f"{_SELECT_IDS} WHERE item_id = %(value)s",
    "id_substring": f"{_SELECT_IDS} WHERE position(item_id, %(value)s) > 0",
    "lowercase_id": f"{_SELECT_IDS} WHERE lowerUTF8(item_id) = %(value)s",
    "lowercase_id_pattern": f"{_SELECT_IDS} WHERE match(lowerUTF8(item_id), %(value)s)",
    "partition_key": "SELECT work_unit_id FROM units FINAL WHERE partition_key = %(value)s",
}


class UnitLocation(Struct, frozen=True):
    """The stored unit that contains an item."""

    revision: int
    work_unit_id: str
    members: list[tuple[str, str, str]]
    """The id, kind and repository of each member."""


def resolve_item(warehouse: Warehouse, text: str) -> str:
    """Return the full id for the first selector of `text` that matches. Raise `InputError` unless it is unique."""
    for selector in parse_item_selectors(text):
        item_ids = warehouse.fetch_column(str, f"{_QUERIES[selector.kind]} LIMIT {MAX_MATCHES}", value=selector.value)
        if text in item_ids:
            return text
        if len(item_ids) > 1:
            raise InputError(f"`{text}` matches several items. Choose one of: {format_names(item_ids)}.")
        if item_ids:
            return item_ids[0]
    raise InputError(f"No item or unit matches `{text}`. Use an id such as PAY-12, acme/shop#7 or a commit's sha.")


def locate_unit(warehouse: Warehouse, item_id: str) -> UnitLocation | None:
    query = """SELECT revision, work_unit_id, members FROM units FINAL
        WHERE revision IN (SELECT revision FROM units WHERE has(members.item_id, %(id)s))
            AND has(members.item_id, %(id)s)"""
    return next(iter(warehouse.rows(UnitLocation, query, id=item_id)), None)
