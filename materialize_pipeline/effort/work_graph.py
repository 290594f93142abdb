"""Builds the work units: the groups of `graph`, each with its allocated effort."""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter

from materialize_pipeline.domain.units import Effort, Link, Member, Unit, WorkGraph
from materialize_pipeline.effort.allocation import allocate_effort
from materialize_pipeline.effort.model import DEFAULT_MODEL
from materialize_pipeline.graph.catalog import Catalog
from materialize_pipeline.graph.grouping import group_nodes
from materialize_pipeline.graph.node import Node
from materialize_pipeline.settings import GraphSettings


def build_work_graph(nodes: Sequence[Node], settings: GraphSettings) -> WorkGraph:
    """Return the units sorted by id. The result does not depend on the order of `nodes`."""
    catalog = Catalog(nodes)
    grouping = group_nodes(catalog, settings)
    allocation = allocate_effort(catalog.nodes, grouping, settings.people, DEFAULT_MODEL)
    members_by_root, links_by_root = grouping.members_by_root, grouping.links_by_root
    del grouping  # Frees the edges and the pull request index before the units are built, to lower peak memory.
    units = [
        _build_unit(catalog, members, links_by_root.pop(root, ()), tuple(allocation.rows_by_root.pop(root)))
        for root, members in members_by_root.items()
    ]
    units.sort(key=attrgetter("id"))
    return WorkGraph(
        units=units,
        people=allocation.people.names_by_alias,
        commit_count=len(catalog.synced_indexes_by_kind["commit"]),
        person_day_count=allocation.person_day_count,
        line_count=allocation.line_count,
        effort_days=allocation.effort_days,
        calibration=allocation.calibration,
    )


def _build_unit(catalog: Catalog, indexes: list[int], links: Sequence[Link], effort: tuple[Effort, ...]) -> Unit:
    members, timestamps, parent_id = [], [], ""
    for index in indexes:
        node = catalog.nodes[index]
        members.append(Member(node.id, node.kind, node.repo))  # type: ignore[arg-type]  # Always an `ItemKind`.
        parent_id = parent_id or node.parent_id
        if node.created_at is not None:
            timestamps.append(node.created_at)
        if node.closed_at is not None:
            timestamps.append(node.closed_at)
    return Unit(
        id=members[0].item_id,
        members=tuple(members),
        links=tuple(links),
        effort=effort,
        from_ts=datetime.fromtimestamp(min(timestamps), UTC) if timestamps else None,
        to_ts=datetime.fromtimestamp(max(timestamps), UTC) if timestamps else None,
        ancestors=catalog.list_ancestors(parent_id) if parent_id else (),
    )
