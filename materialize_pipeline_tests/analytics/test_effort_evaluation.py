import json
import re

import pytest
from click.testing import CliRunner
from dagster import AssetKey

from materialize_pipeline.analytics.effort_evaluation import MeasureScores, score_sample
from materialize_pipeline.analytics.effort_label import read_effort_label
from materialize_pipeline.cli import cli
from materialize_pipeline.effort.calibration import MIN_UNIT_COUNT
from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline.effort.tickets import TicketEffort
from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.records import make_commit, make_issue, make_worklog


def make_ticket_effort(issue_type, logged_hours, estimated_days, lines):
    return TicketEffort(
        unit_id="PAY-1",
        ticket_ids=("PAY-1",),
        type=issue_type,
        logged_hours=logged_hours,
        estimated_days=estimated_days,
        active_days=1,
        lines=lines,
    )


def evaluate_as_json(*arguments):
    return json.loads(invoke_cli("evaluate", "--effort", "--json", *arguments).stdout)


def test_each_measure_is_scored_against_the_hours():
    units = [
        make_ticket_effort("Bug", 2, 0.5, 30),
        make_ticket_effort("bug", 6, 1.5, 20),
        make_ticket_effort("Story", 24, 6, 0),
    ]
    assert score_sample(units).measures == {
        "effort_days": MeasureScores(pytest.approx(1), pytest.approx(0), 2),
        "active_days": MeasureScores(None, pytest.approx(2 / 3 - 1 / 4), 0.75),
        "effort_lines": MeasureScores(pytest.approx(-1), pytest.approx(0.75), None),
    }
    assert score_sample(units[:2]).measures["effort_days"].mix_error is None


def test_file_is_scored_on_the_tickets_that_match_synced_work(project):
    hours_file = project.directory / "hours.csv"
    hours_file.write_text(
        "key,repository,type,hours\nPAY-1,acme/shop,Bug,1\npay-2,acme/shop,,4\nPAY-3,acme/api,Story,15\nPAY-9,,Bug,9\n"
    )
    with pytest.raises(InputError, match="no work to evaluate"):
        evaluate_as_json(hours_file)
    commits = [make_commit(f"PAY-{number} work", f"2026-03-0{number}", lines=10**number) for number in (1, 2, 3)]
    Pipeline().sync([project.write(make_issue("PAY-2", "Crash", type="Bug"), *commits)])

    evaluation = evaluate_as_json(hours_file)
    assert [evaluation[key] for key in ("tickets", "matched_tickets", "units", "logged_hours")] == [4, 3, 3, 20]
    days = dict(project.fetch_rows("SELECT work_unit_id, effort_days FROM work_unit_investments"))
    assert evaluation["measures"]["effort_days"] == pytest.approx(
        {
            "rank_correlation": 1,
            "mix_error": abs(days["PAY-3"] / sum(days.values()) - 15 / 20),
            "total_ratio": sum(days.values()) * 8 / 20,
        }
    )
    assert {name: sample["units"] for name, sample in evaluation["repositories"].items()} == {
        "acme/api": 1,
        "acme/shop": 2,
    }

    output = invoke_cli("evaluate", "--effort", hours_file).stdout
    assert "3 of 4 tickets" in output and re.search(r"Active days \(baseline\) +- +0.417 +1.200", output)
    assert f"estimate (model {EFFORT_MODEL_VERSION})" in output and "not calibrated" in output

    with pytest.raises(InputError, match="No worklog is synced"):
        evaluate_as_json()
    hours_file.write_text("key,hours\nOPS-1,1\n")
    with pytest.raises(InputError, match="linked to the 1 ticket with logged hours, such as 'OPS-1'"):
        evaluate_as_json(hours_file)


def test_worklogs_score_the_estimate_that_they_replace_and_every_output_states_the_calibration(project):
    numbers = range(1, MIN_UNIT_COUNT + 1)
    records = [
        *(make_commit(f"PAY-{number} fix", f"{1990 + number}-03-02", lines=200 - number) for number in numbers),
        *(make_worklog(f"PAY-{number}", 2 + number / 10, f"{1990 + number}-03-02") for number in numbers),
        make_commit("PAY-900 fix: crash"),
        make_worklog("PAY-901", 1),
        make_worklog("PAY-902", 1) | {"id": "77"},
        {"kind": "delete", "id": "77"},
    ]
    effort_model = json.loads(invoke_cli("run", project.write(*records), "--json").stdout)["effort_model"]
    assert effort_model["is_calibrated"] and f"logged on {MIN_UNIT_COUNT} units" in effort_model["description"]
    assert effort_model["description"] in invoke_cli("run").stdout
    with project.open_instance() as instance:
        for asset_name in ("work_graph", "work_unit_membership"):
            event = instance.get_latest_materialization_event(AssetKey(asset_name))
            assert event.asset_materialization.metadata["effort"].value == effort_model["description"]

    evaluation = evaluate_as_json()
    assert evaluation["effort_model"] == effort_model
    assert evaluation["measures"]["effort_days"]["rank_correlation"] == pytest.approx(-1)
    assert (
        evaluation["tickets"] - 1 == evaluation["matched_tickets"] == evaluation["calibration_units"] == MIN_UNIT_COUNT
    )
    assert "not an independent test" in invoke_cli("evaluate", "--effort").stdout

    (project.directory / "hours.csv").write_text("key,hours\nPAY-900,2\n")
    assert "Calibration saw none" in invoke_cli("evaluate", "--effort", "hours.csv").stdout


def test_effort_of_an_earlier_model_is_labelled_with_that_model(project):
    label = read_effort_label(project.stores.warehouse)
    assert label.version == "active-days" and f"recomputes them with model {EFFORT_MODEL_VERSION}" in label.description


def test_categorizer_options_are_rejected_with_effort():
    result = CliRunner().invoke(cli, ["evaluate", "--effort", "--overrides"])
    assert result.exit_code == 2 and "takes only FILE and --json" in result.stderr
