"""Queries for the members, links, quotes, effort and mix of specific units."""

from collections.abc import Collection
from datetime import date, datetime

from clickhouse_connect.driver.binding import format_query_value
from msgspec import Struct

from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.units import Link, Member, Role
from materialize_pipeline.warehouse.client import Warehouse

MAX_FETCHED_TITLE_LENGTH = 4000
"""Far more than is displayed, because a title is redacted before it is truncated."""


class UnitStructure(Struct, frozen=True, gc=False):
    revision: int
    work_unit_id: str
    members: list[Member]
    links: list[Link]


class ItemHeader(Struct, frozen=True, gc=False):
    item_id: str
    title: str
    """Truncated to `MAX_FETCHED_TITLE_LENGTH` characters."""
    url: str


class QuoteRow(Struct, frozen=True, gc=False):
    """A row of `work_unit_quotes`."""

    work_unit_id: str
    item_id: str
    quote: str


class EffortRow(Struct, frozen=True):
    """A row of `work_unit_effort`, without the unit's id."""

    day: date
    repo: str
    author: str
    is_bot: bool
    effort_days: float
    effort_lines: int
    role: Role
    active_days: float


class InvestmentRow(Struct, frozen=True):
    """A row of `work_unit_investments`."""

    work_unit_id: str
    partition_key: str
    title: str
    epic: str
    from_ts: datetime | None
    to_ts: datetime | None
    effort_days: float
    effort_lines: int
    active_days: float
    status: str
    reason: str
    theme_distribution: Mix
    subcategory_distribution: Mix
    evidence_quality: float
    model_version: str
    computed_at: datetime | None


def list_unit_structures(warehouse: Warehouse, revisions: Collection[int]) -> list[UnitStructure]:
    query = f"SELECT revision, work_unit_id, members, links FROM units FINAL WHERE {_match_revisions(revisions)}"
    return warehouse.rows(UnitStructure, query)


def list_member_headers(warehouse: Warehouse, revisions: Collection[int]) -> list[ItemHeader]:
    """Return the headers of the units' synced members. A member that is only referenced has none."""
    return _list_headers(warehouse, f"SELECT arrayJoin(members.item_id) FROM units WHERE {_match_revisions(revisions)}")


def list_epic_headers(warehouse: Warehouse) -> list[ItemHeader]:
    return _list_headers(warehouse, "SELECT epic FROM units")


def list_quotes(warehouse: Warehouse, revisions: Collection[int]) -> list[QuoteRow]:
    query = f"SELECT work_unit_id, item_id, quote FROM work_unit_quotes {_build_table_filters(warehouse, revisions)}"
    return warehouse.rows(QuoteRow, query)


def read_investment(warehouse: Warehouse, revision: int) -> InvestmentRow:
    query = f"SELECT * FROM work_unit_investments {_build_table_filters(warehouse, [revision])}"
    return warehouse.rows(InvestmentRow, query)[0]


def list_effort(warehouse: Warehouse, revision: int) -> list[EffortRow]:
    query = """SELECT e.day AS day, e.repo AS repo, e.author AS author, e.is_bot AS is_bot,
            e.days AS effort_days, e.lines AS effort_lines, e.role AS role, e.active_days AS active_days
        FROM units FINAL ARRAY JOIN effort AS e WHERE revision = %(revision)s ORDER BY ALL"""
    return warehouse.rows(EffortRow, query, revision=revision)


def read_item_kind(warehouse: Warehouse, item_id: str) -> str:
    return warehouse.fetch_scalar(str, "SELECT any(kind) FROM items FINAL WHERE item_id = %(id)s", id=item_id)


def count_epic_units(warehouse: Warehouse, epic_id: str) -> int:
    return warehouse.fetch_scalar(int, "SELECT count() FROM units FINAL WHERE epic = %(id)s", id=epic_id)


def _list_headers(warehouse: Warehouse, id_query: str) -> list[ItemHeader]:
    query = f"""SELECT item_id, leftUTF8(title, {MAX_FETCHED_TITLE_LENGTH}) AS title, url
        FROM items FINAL WHERE item_id IN ({id_query})"""
    return warehouse.rows(ItemHeader, query)


def _match_revisions(revisions: Collection[int]) -> str:
    return f"revision IN {sorted(revisions)}"


def _build_table_filters(warehouse: Warehouse, revisions: Collection[int]) -> str:
    """Return a SETTINGS clause that restricts a view to `revisions` before its joins. WHERE would apply after them."""
    unit_filter = _match_revisions(revisions)
    query = f"SELECT DISTINCT arrayJoin([input_hash, stale_hash]) FROM units FINAL WHERE {unit_filter}"
    answer_filter = f"input_hash IN {format_query_value(['', *warehouse.fetch_column(str, query)])}"
    filters = f"{{'units': {format_query_value(unit_filter)}, 'answers': {format_query_value(answer_filter)}}}"
    return f"SETTINGS additional_table_filters = {filters}"
