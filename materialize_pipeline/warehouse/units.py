"""Stored work units."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from materialize_pipeline.domain.answers import Evidence, EvidenceLine
from materialize_pipeline.domain.decisions import OVERRIDE_PREFIX
from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.units import Effort, Link, Member
from materialize_pipeline.domain.window import Window
from materialize_pipeline.warehouse.answers import NEEDS_CATEGORIZER
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.conditions import build_unit_window_condition


class UnitRow(Struct, kw_only=True, omit_defaults=True, gc=False):
    revision: int
    version: int
    deleted: int = 0
    work_unit_id: str = ""
    partition_key: str = ""
    title: str = ""
    epic: str = ""
    from_ts: datetime | None = None
    to_ts: datetime | None = None
    effort_days: float = 0
    active_days: float = 0
    effort_lines: int = 0
    priority: float = 0
    members: Sequence[Member] = ()
    unsynced: Sequence[Member] = ()
    links: Sequence[Link] = ()
    effort: Sequence[Effort] = ()
    evidence: Sequence[EvidenceLine] = ()
    evidence_items: Sequence[str] = ()
    evidence_quality: float = 0
    input_hash: str = ""
    stale_hash: str = ""
    decided_by: str = ""
    decided_mix: Mix = {}
    decided_themes: Mix = {}
    digest: str = ""


class UnitHead(Struct, frozen=True, gc=False):
    """The columns needed to detect a change in a stored unit, and to replace it."""

    work_unit_id: str
    revision: int
    digest: str
    input_hash: str
    answered_hash: str
    """The hash of its latest evidence that has an answer, or empty."""


class UnitEvidence(Struct, frozen=True, gc=False):
    """The columns that a chunk needs."""

    partition_key: str
    title: str
    input_hash: str
    lines: tuple[EvidenceLine, ...]
    needs_categorizer: bool
    decided_mix: Mix

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.lines, self.input_hash)


class HighWaterMarks(NamedTuple):
    """The highest values ever written."""

    revision: int
    version: int


def publish_units(warehouse: Warehouse, rows: Iterable[UnitRow]) -> None:
    warehouse.publish("units", rows)


def list_keys_by_priority(warehouse: Warehouse, revisions: Collection[int], window: Window) -> list[tuple[str, bool]]:
    """Return the current keys among `revisions`, highest priority first, and whether each is active in `window`."""
    query = f"""SELECT partition_key, toBool({build_unit_window_condition(window)}) FROM units FINAL
        WHERE revision IN {sorted(revisions)} ORDER BY priority DESC, revision"""
    return warehouse.rows(tuple[str, bool], query)


def read_unit_evidence(warehouse: Warehouse, revisions: Collection[int]) -> list[UnitEvidence]:
    query = f"""SELECT partition_key, title, input_hash, evidence AS lines,
            toBool({NEEDS_CATEGORIZER}) AS needs_categorizer, decided_mix
        FROM units FINAL WHERE revision IN {sorted(revisions)} ORDER BY priority DESC, revision"""
    return warehouse.rows(UnitEvidence, query)


def list_overridden_evidence(warehouse: Warehouse) -> list[tuple[Evidence, Mix]]:
    """Return the evidence and the mix of each overridden unit, oldest override first."""
    query = """SELECT evidence, decided_mix FROM units FINAL JOIN (
            SELECT %(prefix)s || name AS decided_by, version AS override_version
            FROM choices FINAL WHERE kind = 'override'
        ) AS overrides USING decided_by
        ORDER BY override_version, decided_by"""
    rows = warehouse.rows(tuple[tuple[EvidenceLine, ...], Mix], query, prefix=OVERRIDE_PREFIX)
    return [(Evidence.from_lines(lines), mix) for lines, mix in rows]


def read_unit_heads(warehouse: Warehouse) -> dict[str, UnitHead]:
    query = """SELECT work_unit_id, revision, digest, input_hash,
            if(input_hash IN (SELECT input_hash FROM answers), input_hash, stale_hash) AS answered_hash
        FROM units FINAL"""
    return {head.work_unit_id: head for head in warehouse.iter_rows(UnitHead, query)}


def get_high_water_marks(warehouse: Warehouse) -> HighWaterMarks:
    return warehouse.rows(HighWaterMarks, "SELECT max(revision), max(version) FROM units")[0]


def list_current_keys(warehouse: Warehouse, after_revision: int = 0) -> list[str]:
    query = "SELECT partition_key FROM units FINAL WHERE revision > %(after)s ORDER BY revision"
    return warehouse.fetch_column(str, query, after=after_revision)
