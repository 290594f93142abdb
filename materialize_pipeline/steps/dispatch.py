"""The step behind `work_graph`: build the whole graph, and store the units that changed."""

from collections.abc import Iterator, Set
from itertools import count

import msgspec
from msgspec import Struct

from materialize_pipeline.corrections.decisions import Decisions
from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.domain.partition_keys import format_partition_key
from materialize_pipeline.domain.units import Calibration, Unit, WorkGraph
from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline.effort.work_graph import build_work_graph
from materialize_pipeline.graph.node import Node
from materialize_pipeline.planning.freshness import hash_graph_config, hash_graph_inputs
from materialize_pipeline.steps.answer_transfer import AnswerTransfer
from materialize_pipeline.steps.item_spool import ItemSpool, spool_items
from materialize_pipeline.steps.item_store import refresh_nodes
from materialize_pipeline.steps.unit_rows import build_unit_row, compute_priority, list_input_ids
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse import approvals, items, units
from materialize_pipeline.warehouse.state import EffortState, GraphMarker, PeopleState, get_next_version
from materialize_pipeline.warehouse.units import UnitHead, UnitRow


class DispatchResult(Struct, frozen=True):
    """Unit counts."""

    units: int
    changed: int
    removed: int


def dispatch_graph(stores: Stores, *, renewed_ids: Set[str] = frozenset(), last_revision: int = 0) -> DispatchResult:
    """Store the graph atomically. The caller must hold the items lock.

    A unit gets a new partition key if its evidence changed or its id is in `renewed_ids`. New revisions are above
    `last_revision`.
    """
    warehouse, settings = stores.warehouse, stores.settings
    refresh_nodes(warehouse, settings.graph)
    inputs_digest, decisions = hash_graph_inputs(stores), Decisions(warehouse, settings)
    graph, item_digests = _build_graph(stores)
    heads, config_digest = units.read_unit_heads(warehouse), hash_graph_config(settings)

    changed_units: list[tuple[Unit, str]] = []
    for unit in graph.units:
        input_digests = [item_digests.get(item_id) for item_id in list_input_ids(unit)]
        unit_digest = compute_digest((config_digest, unit, input_digests, decisions.find_override(unit)))
        if unit.id not in heads or heads[unit.id].digest != unit_digest or unit.id in renewed_ids:
            changed_units.append((unit, unit_digest))
    changed_units.sort(key=lambda pair: (-compute_priority(pair[0]), pair[0].id))
    removed_ids = heads.keys() - {unit.id for unit in graph.units}
    del item_digests

    max_revision, version = units.get_high_water_marks(warehouse)
    has_item_changes = approvals.has_item_changes(warehouse)
    if has_item_changes and heads:
        approvals.expand_item_changes(warehouse)
    if changed_units or removed_ids:
        version, revisions = get_next_version(version), count(max(max_revision, last_revision) + 1)

        def iter_rows(spool: ItemSpool) -> Iterator[UnitRow]:
            transfer = AnswerTransfer(stores)
            for unit_id in removed_ids:
                yield UnitRow(revision=heads[unit_id].revision, version=version, deleted=1)
            for unit, unit_digest in changed_units:
                row = build_unit_row(unit, spool, decisions)
                row.version, row.digest = version, unit_digest
                transfer.add_unit(row, heads.get(unit.id))
                yield from _assign_revision(row, heads.get(unit.id), revisions, renew=unit.id in renewed_ids)
            transfer.copy_answers()

        GraphMarker().write(warehouse)  # After a crash below, the marker matches no inputs.
        input_ids = {item_id for unit, _ in changed_units for item_id in list_input_ids(unit)}
        with spool_items(warehouse, input_ids) as spool:
            units.publish_units(warehouse, iter_rows(spool))
    if has_item_changes:
        approvals.consume_item_changes(warehouse)
    if (people := PeopleState(graph.people)) != PeopleState.read(warehouse):
        people.write(warehouse)
    if (effort_state := _build_effort_state(graph.calibration)) != EffortState.read(warehouse):
        effort_state.write(warehouse)
    totals = graph.commit_count, graph.person_day_count, graph.line_count, graph.effort_days
    GraphMarker(inputs_digest, version, *totals).write(warehouse)
    return DispatchResult(len(graph.units), len(changed_units), len(removed_ids))


def _build_graph(stores: Stores) -> tuple[WorkGraph, dict[str, str]]:
    """Return the graph of the stored nodes, and the digest of each item."""
    decode_node = msgspec.json.Decoder(Node).decode
    nodes, item_digests = [], {}
    for row in items.iter_nodes(stores.warehouse):
        nodes.append(node := decode_node(row.node))
        item_digests[node.id] = row.digest
    return build_work_graph(nodes, stores.settings.graph), item_digests


def _build_effort_state(calibration: Calibration) -> EffortState:
    return EffortState(
        model_version=EFFORT_MODEL_VERSION,
        is_calibrated=calibration.unit_count > 0,
        scale=calibration.scale,
        calibration_unit_count=calibration.unit_count,
        calibration_hours=calibration.logged_hours,
    )


def _assign_revision(
    row: UnitRow, previous: UnitHead | None, revisions: Iterator[int], *, renew: bool
) -> Iterator[UnitRow]:
    """Yield `row` with its revision and key, after a tombstone for `previous` if the revision is new."""
    if previous and previous.input_hash == row.input_hash and not renew:
        row.revision = previous.revision
    else:
        row.revision = next(revisions)
        if previous:
            yield UnitRow(revision=previous.revision, version=row.version, deleted=1)
    row.partition_key = format_partition_key(row.work_unit_id, row.revision)
    if previous and previous.answered_hash != row.input_hash:
        row.stale_hash = previous.answered_hash
    yield row
