"""Scores the effort estimate against logged hours, beside two baselines. Field names are JSON keys."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.analytics.effort_label import EffortLabel, read_effort_label
from materialize_pipeline.effort.metrics import compute_mix_error, compute_rank_correlation
from materialize_pipeline.effort.model import HOURS_PER_DAY
from materialize_pipeline.effort.tickets import TicketEffort, measure_tickets
from materialize_pipeline.errors import InputError
from materialize_pipeline.graph.node import Node
from materialize_pipeline.sources.files.logged_hours import LoggedTicket
from materialize_pipeline.stores import Stores
from materialize_pipeline.text import format_count, quote_value
from materialize_pipeline.warehouse.items import iter_nodes


class MeasureScores(Struct, frozen=True):
    rank_correlation: float | None
    """None if the measure or the hours are constant."""
    mix_error: float | None
    """None for fewer than two issue types."""
    total_ratio: float | None
    """The measure's total, in hours, divided by the logged hours. None for lines."""


class SampleScores(Struct, frozen=True):
    units: int
    logged_hours: float
    measures: dict[str, MeasureScores]
    """By column of `work_unit_effort`."""


class EffortEvaluation(SampleScores, frozen=True):
    tickets: int
    """The tickets that have logged hours."""
    matched_tickets: int
    """Those of them in a unit with authored work. Several tickets can be in one unit."""
    calibration_units: int
    """The scored units whose worklogs also calibrated the level."""
    effort_model: EffortLabel
    repositories: dict[str, SampleScores]
    """By the file's `repository` column."""


def evaluate_effort(stores: Stores, logged_tickets: Mapping[str, LoggedTicket] | None) -> EffortEvaluation:
    """Score against `logged_tickets`, or the synced worklogs if it is None. The graph must be current."""
    decode_node = msgspec.json.Decoder(Node).decode
    with stores.warehouse.hold_lease():
        nodes = [decode_node(row.node) for row in iter_nodes(stores.warehouse)]
        effort_model = read_effort_label(stores.warehouse)
    uses_worklogs = logged_tickets is None or effort_model.is_calibrated
    worklog_units = measure_tickets(nodes, stores.settings.graph) if uses_worklogs else []
    units_by_repository = defaultdict(list)
    if logged_tickets is None:
        units, ticket_count = worklog_units, len({node.parent_id for node in nodes if node.logged_seconds})
    else:
        hours = {ticket_id: ticket.hours for ticket_id, ticket in logged_tickets.items()}
        units, ticket_count = [], len(hours)
        for unit in measure_tickets(nodes, stores.settings.graph, hours):
            ticket = logged_tickets[unit.ticket_ids[0]]
            units.append(replace(unit, type=ticket.type or unit.type))
            if ticket.repository:
                units_by_repository[ticket.repository.lower()].append(units[-1])
    if not units:
        raise InputError(_describe_no_match(ticket_count, next(iter(logged_tickets or ()), "")))
    calibration_ids = {unit.unit_id for unit in worklog_units if effort_model.is_calibrated}
    scores = score_sample(units)
    return EffortEvaluation(
        units=scores.units,
        logged_hours=scores.logged_hours,
        measures=scores.measures,
        tickets=ticket_count,
        matched_tickets=sum(len(unit.ticket_ids) for unit in units),
        calibration_units=sum(unit.unit_id in calibration_ids for unit in units),
        effort_model=effort_model,
        repositories={name: score_sample(sample) for name, sample in sorted(units_by_repository.items())},
    )


def score_sample(units: Sequence[TicketEffort]) -> SampleScores:
    hours, types = [unit.logged_hours for unit in units], [unit.type.casefold() for unit in units]

    def score_measure(values: Sequence[float], *, is_days: bool) -> MeasureScores:
        return MeasureScores(
            compute_rank_correlation(values, hours),
            compute_mix_error(values, hours, types) if len(set(types)) > 1 else None,
            sum(values) * HOURS_PER_DAY / sum(hours) if is_days else None,
        )

    measures = {
        "effort_days": score_measure([unit.estimated_days for unit in units], is_days=True),
        "active_days": score_measure([unit.active_days for unit in units], is_days=True),
        "effort_lines": score_measure([unit.lines for unit in units], is_days=False),
    }
    return SampleScores(len(units), sum(hours), measures)


def _describe_no_match(ticket_count: int, example_id: str) -> str:
    if not ticket_count:
        return "No worklog is synced. Sync a record file with worklogs, or give FILE: a CSV with `key` and `hours`."
    example = f", such as {quote_value(example_id)}" if example_id else ""
    return (
        f"No commit or merged pull request is linked to the {format_count(ticket_count, 'ticket')} with logged "
        f"hours{example}. Sync the repositories whose commits name them."
    )
