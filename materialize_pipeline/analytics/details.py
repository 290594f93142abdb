"""The items, links and quotes of units."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from materialize_pipeline.analytics.item_index import ItemIndex
from materialize_pipeline.domain.abbreviations import shorten_item_id
from materialize_pipeline.settings import Settings
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.unit_details import (
    UnitStructure,
    list_member_headers,
    list_quotes,
    list_unit_structures,
)


class ItemDetail(Struct, frozen=True, array_like=True, gc=False):
    """An item that is only referenced, and not synced, has no title."""

    item_id: str
    kind: str
    title: str
    url: str
    links: tuple[str, ...] = ()
    """Descriptions of its links to earlier members of its unit."""


class UnitDetail(Struct, frozen=True, gc=False):
    items: list[ItemDetail]
    quotes: list[tuple[str, str]]
    """The item id and the text of each quote."""


def read_unit_details(warehouse: Warehouse, settings: Settings, revisions: Collection[int]) -> dict[int, UnitDetail]:
    """Return the details of the units that have `revisions`, by revision."""
    if not revisions:
        return {}
    index = ItemIndex(list_member_headers(warehouse, revisions), settings.jira_url)
    quotes_by_unit = defaultdict(list)
    for row in list_quotes(warehouse, revisions):
        quotes_by_unit[row.work_unit_id].append((row.item_id, row.quote))
    details = {}
    for unit in list_unit_structures(warehouse, revisions):
        links = _describe_links(unit)
        items = [
            build_item_detail(index, item.item_id, item.kind, links.get(item.item_id, ())) for item in unit.members
        ]
        details[unit.revision] = UnitDetail(items, quotes_by_unit[unit.work_unit_id])
    return details


def build_item_detail(index: ItemIndex, item_id: str, kind: str, links: tuple[str, ...] = ()) -> ItemDetail:
    return ItemDetail(item_id, kind, index.get_title(item_id), index.get_url(item_id, kind), links)


def _describe_links(unit: UnitStructure) -> dict[str, tuple[str, ...]]:
    """Return link descriptions by item id. A link is listed under the later of its two members."""
    descriptions: dict[str, tuple[str, ...]] = defaultdict(tuple)
    member_indexes = {member.item_id: index for index, member in enumerate(unit.members)}
    for link in unit.links:
        if member_indexes[link.from_id] > member_indexes[link.to_id]:
            descriptions[link.from_id] += (f"{link.reason} {shorten_item_id(link.to_id)}",)
        else:
            descriptions[link.to_id] += (f"{shorten_item_id(link.from_id)} {link.reason} it",)
    return descriptions
