"""The measures of effort of each ticket that has logged hours, for validation."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.effort.allocation import allocate_effort
from materialize_pipeline.effort.model import DEFAULT_MODEL, EffortModel
from materialize_pipeline.effort.worklogs import SECONDS_PER_HOUR
from materialize_pipeline.graph.catalog import Catalog
from materialize_pipeline.graph.grouping import group_nodes
from materialize_pipeline.graph.node import Node
from materialize_pipeline.settings import GraphSettings


class TicketEffort(Struct, frozen=True):
    unit_id: str
    ticket_ids: tuple[str, ...]
    """The unit's members that have logged hours."""
    type: str
    """The type of the first of `ticket_ids`. Empty if it is not synced."""
    logged_hours: float
    estimated_days: float
    """Before worklogs replace the estimate. Calibrated if the synced worklogs suffice."""
    active_days: float
    lines: int


def measure_tickets(
    nodes: Sequence[Node],
    settings: GraphSettings,
    logged_hours: Mapping[str, float] | None = None,
    model: EffortModel = DEFAULT_MODEL,
) -> list[TicketEffort]:
    """Return the units that have both logged hours and a change by a person, sorted by id.

    `logged_hours` maps ticket ids to hours. If it is None, the synced worklogs are used.
    """
    catalog = Catalog(nodes)
    projects = {catalog.get_project(ticket_id) for ticket_id in logged_hours or ()}
    grouping = group_nodes(catalog, replace(settings, tracker_projects=(*settings.tracker_projects, *projects)))
    allocation = allocate_effort(catalog.nodes, grouping, settings.people, model, replaces_estimates=False)
    if logged_hours is None:
        logged_hours = {
            catalog.nodes[issue].id: sum(worklog.logged_seconds for worklog in worklogs) / SECONDS_PER_HOUR
            for issue, worklogs in grouping.worklogs_by_issue.items()
        }
    measures = []
    for root, members in grouping.members_by_root.items():
        rows = allocation.rows_by_root[root]
        tickets = [node for member in members if logged_hours.get((node := catalog.nodes[member]).id)]
        if tickets and any(row.role == "author" and not row.is_bot for row in rows):
            measure = TicketEffort(
                unit_id=catalog.nodes[members[0]].id,
                ticket_ids=tuple(ticket.id for ticket in tickets),
                type=tickets[0].issue_type,
                logged_hours=math.fsum(logged_hours[ticket.id] for ticket in tickets),
                estimated_days=math.fsum(row.days for row in rows),
                active_days=math.fsum(row.active_days for row in rows),
                lines=sum(row.lines for row in rows),
            )
            measures.append(measure)
    return sorted(measures, key=lambda measure: measure.unit_id)
