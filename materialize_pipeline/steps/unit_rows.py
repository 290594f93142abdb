"""Builds the stored row of a work unit: its evidence, priority and decided mix."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from materialize_pipeline.categorize.evidence import build_evidence
from materialize_pipeline.corrections.decisions import Decisions
from materialize_pipeline.domain.answers import Evidence
from materialize_pipeline.domain.items import Item
from materialize_pipeline.domain.taxonomy import sum_by_theme
from materialize_pipeline.domain.units import Unit
from materialize_pipeline.steps.item_spool import ItemSpool
from materialize_pipeline.warehouse.units import UnitRow

PRIORITY_HALF_LIFE_SECONDS = 180 * 24 * 3600


def list_input_ids(unit: Unit) -> list[str]:
    """Return the items whose text `build_unit_row` reads: the members and the parent."""
    return [*(member.item_id for member in unit.members), *unit.ancestors[:1]]


def compute_priority(unit: Unit) -> float:
    """Rank large and recent work first: each half-life of age counts as much as halving the effort."""
    days = sum(effort.days for effort in unit.effort)
    return math.log2(days + 0.01) + (unit.to_ts.timestamp() / PRIORITY_HALF_LIFE_SECONDS if unit.to_ts else 0)


def build_unit_row(unit: Unit, spool: ItemSpool, decisions: Decisions) -> UnitRow:
    """Return a row without a revision, version, partition key or digest."""
    items = [item for member in unit.members if (item := spool.read_item(member.item_id))]
    if unit.ancestors and (parent := spool.read_item(unit.ancestors[0])) and parent.title:
        items = [replace(item, parent_title=parent.title) if item.parent == parent.id else item for item in items]
    evidence, evidence_items = build_evidence(items)
    synced_ids = spool.item_ids
    row = UnitRow(
        revision=0,
        version=0,
        work_unit_id=unit.id,
        title=next((item.title for item in items if item.title), ""),
        epic=unit.ancestors[-1] if unit.ancestors else "",
        from_ts=unit.from_ts,
        to_ts=unit.to_ts,
        effort_days=math.fsum(effort.days for effort in unit.effort),
        active_days=math.fsum(effort.active_days for effort in unit.effort),
        effort_lines=sum(effort.lines for effort in unit.effort),
        priority=compute_priority(unit),
        members=unit.members,
        unsynced=[member for member in unit.members if member.item_id not in synced_ids],
        links=unit.links,
        effort=unit.effort,
        evidence=evidence.lines,
        evidence_items=evidence_items,
        evidence_quality=_score_evidence(evidence, items),
        input_hash=evidence.input_hash,
    )
    if decision := decisions.find_override(unit) or decisions.find_rule(unit, items):
        row.decided_by, row.decided_mix, row.decided_themes = decision.reason, decision.mix, sum_by_theme(decision.mix)
    return row


def _score_evidence(evidence: Evidence, items: Sequence[Item]) -> float:
    """Return a score from 0 to 1, from the length of the evidence and the number of item kinds."""
    if not evidence.lines:
        return 0
    character_count = sum(len(line.text) for line in evidence.lines)
    return round(0.55 * min(1, character_count / 500) + 0.15 * len({item.kind for item in items}), 2)
