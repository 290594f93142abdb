"""The result of `explain`: a unit in full, or the reason why an item is in no unit. Field names are JSON keys."""

from typing import get_args

from msgspec import Struct

from materialize_pipeline.analytics.details import read_unit_details
from materialize_pipeline.analytics.effort_label import EffortLabel, read_effort_label
from materialize_pipeline.analytics.report_text import MAX_TITLE_LENGTH
from materialize_pipeline.domain.units import Role
from materialize_pipeline.planning.freshness import is_graph_current
from materialize_pipeline.stores import Stores
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.lookup import locate_unit
from materialize_pipeline.warehouse.unit_details import (
    EffortRow,
    InvestmentRow,
    count_epic_units,
    list_effort,
    read_investment,
    read_item_kind,
)


class MemberExplanation(Struct, frozen=True):
    item_id: str
    kind: str
    title: str
    url: str
    links: tuple[str, ...]


class Quote(Struct, frozen=True):
    item_id: str
    quote: str


class UnitExplanation(Struct, frozen=True):
    unit: InvestmentRow
    members: list[MemberExplanation]
    quotes: list[Quote]
    effort: list[EffortRow]
    effort_by_role: dict[Role, float]
    effort_model: EffortLabel


class NoUnitExplanation(Struct, frozen=True, kw_only=True):
    unit: None = None
    reason: str


def explain_item(stores: Stores, item_id: str) -> UnitExplanation | NoUnitExplanation:
    warehouse = stores.warehouse
    if not (location := locate_unit(warehouse, item_id)):
        return NoUnitExplanation(reason=explain_missing_unit(stores, item_id))
    detail = read_unit_details(warehouse, stores.settings, [location.revision])[location.revision]
    effort = list_effort(warehouse, location.revision)
    return UnitExplanation(
        read_investment(warehouse, location.revision),
        [
            MemberExplanation(item.item_id, item.kind, item.title[:MAX_TITLE_LENGTH], item.url, item.links)
            for item in detail.items
        ],
        [Quote(*quote) for quote in detail.quotes],
        effort,
        _sum_days_by_role(effort),
        read_effort_label(warehouse),
    )


def _sum_days_by_role(rows: list[EffortRow]) -> dict[Role, float]:
    return {role: sum((row.effort_days for row in rows if row.role == role), 0.0) for role in get_args(Role)}


def explain_missing_unit(stores: Stores, item_id: str) -> str:
    """Return the reason why no unit contains `item_id`."""
    if not is_graph_current(stores):
        return f"{item_id} is in no unit, but items or settings have changed since units were built. Use `run` first."
    is_pull_request = read_item_kind(stores.warehouse, item_id) == "pr"
    state = "a pull request that is not merged" if is_pull_request else "an issue that is not resolved"
    reason = (
        f"{item_id} is in no unit. It is {state}, and no commit, merged pull request or resolved issue is linked to it."
    )
    if unit_count := count_epic_units(stores.warehouse, item_id):
        reason += f" It is the epic of {format_count(unit_count, 'unit')}, and an epic does not link its children."
    return reason
