"""Worklogs replace the estimate, calibrate its level, and score it."""

import pytest

from materialize_pipeline.effort.calibration import MIN_UNIT_COUNT
from materialize_pipeline.effort.metrics import compute_mix_error, compute_rank_correlation
from materialize_pipeline.effort.model import DEFAULT_MODEL, HOURS_PER_DAY
from materialize_pipeline.effort.tickets import measure_tickets
from materialize_pipeline.graph.node import build_node
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline_tests.support.graph import (
    BO,
    BOT,
    CY,
    build_graph,
    format_units,
    list_effort_rows,
    make_commit,
    make_deletion,
    make_issue,
    make_worklog,
    sum_days_by_role,
)

estimate_days = DEFAULT_MODEL.estimate_days


def generate_logged_tickets(ticket_count, scale):
    """Ann logs `scale` times the estimate on each ticket. Cy, who commits nothing, logs time too."""
    for number in range(1, ticket_count + 1):
        key, day, lines = f"PAY-{number}", 10 * number, 40 * number
        yield make_commit(f"c{number}", f"{key}: cart", day, lines)
        yield make_worklog(key, scale * estimate_days(lines) * HOURS_PER_DAY, day)
        yield make_worklog(key, 5, day, CY, f"cy{number}")


def test_worklog_replaces_the_estimate_only_for_its_person_and_unit():
    items = (
        make_commit("a", "PAY-1: cart"),
        make_commit("b", "PAY-1: tax", author=BO),
        make_commit("c", day=1, lines=70),
    )
    worklog = make_worklog("PAY-1", 6, day=3, author="Ann Lee")
    assert sum_days_by_role(*items, worklog) == {
        ("Ann Lee", "worklog"): 0.75,
        ("Ann Lee", "author"): estimate_days(70),
        ("Bo Ash", "author"): estimate_days(10),
    }
    rows = list_effort_rows(*items, worklog)
    assert (sum(row.active_days for row in rows), sum(row.lines for row in rows)) == (3, 90)


def test_logged_time_follows_the_repositories_of_the_persons_work():
    commits = make_commit("a", "PAY-1: cart"), make_commit("b", "PAY-1: cart", repo="acme/web")
    rows = list_effort_rows(*commits, make_worklog("PAY-1", 8))
    assert {row.repo: row.days for row in rows if row.role == "worklog"} == {"acme/shop": 0.5, "acme/web": 0.5}


def test_open_or_unsynced_issue_with_a_worklog_is_a_unit():
    items = make_issue("PAY-1"), make_worklog("PAY-1", 1), make_worklog("PAY-2", 1), make_issue("PAY-3")
    assert format_units(*items) == {"PAY-1", "PAY-2"}


def test_worklogs_of_bots_of_deleted_issues_and_without_time_count_nothing():
    worklogs = make_worklog("PAY-1", 1, author=BOT), make_worklog("PAY-2", 1), make_worklog("PAY-3", 0)
    assert format_units(*worklogs, make_deletion("PAY-2")) == set()


def test_worklog_does_not_change_the_id_of_a_unit():
    commits = make_commit("a", "PAY-1: cart", day=5), make_commit("b", "PAY-2 PAY-1: tax", day=6)
    assert format_units(*commits, make_worklog("PAY-2", 1)) == format_units(*commits, tracker_projects=("PAY",))


@pytest.mark.parametrize(("ticket_count", "expected_scale"), [(MIN_UNIT_COUNT - 1, 1), (MIN_UNIT_COUNT, 2.5)])
def test_enough_worklogs_calibrate_everyones_estimate(ticket_count, expected_scale):
    items = *generate_logged_tickets(ticket_count, 2.5), make_commit("x", author=BO)
    assert build_graph(*items).calibration.scale == expected_scale
    assert sum_days_by_role(*items)["Bo Ash", "author"] == expected_scale * estimate_days(10)


def test_catch_all_ticket_does_not_change_the_calibration():
    items = *generate_logged_tickets(12, 2.5), make_commit("x", "PAY-99: meetings"), make_worklog("PAY-99", 200)
    calibration = build_graph(*items).calibration
    assert (calibration.scale, calibration.unit_count) == (2.5, 12)


def test_tickets_are_measured_before_worklogs_replace_the_estimate():
    settings = GraphSettings()
    items = make_issue("PAY-1", type="Bug"), make_commit("a", "PAY-1: cart"), make_commit("b", "OPS-7: tax", day=1)
    nodes = [build_node(item, settings) for item in (*items, make_worklog("PAY-1", 6), make_worklog("PAY-2", 1))]
    (ticket,) = measure_tickets(nodes, settings)
    assert (ticket.unit_id, ticket.type, ticket.logged_hours) == ("PAY-1", "Bug", 6)
    assert (ticket.estimated_days, ticket.active_days, ticket.lines) == (estimate_days(10), 1, 10)
    (ticket,) = measure_tickets(nodes, settings, {"OPS-7": 2})
    assert (ticket.ticket_ids, ticket.logged_hours) == (("OPS-7",), 2)


def test_metrics():
    assert compute_rank_correlation([1, 2, 2, 50], [1, 2, 3, 4]) == pytest.approx(0.9**0.5)
    assert compute_rank_correlation([1, 1], [1, 2]) is None
    assert compute_mix_error([1, 1, 2], [6, 0, 2], ["bug", "bug", "story"]) == 0.25
    assert compute_mix_error([0], [1], ["bug"]) is None
