"""The summary that `run` prints, and the options that restrict it."""

import json
import re

import pytest

from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline.errors import InputError
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.records import make_commit, make_issue


def test_run_prints_bars_for_the_selection_and_rejects_unknown_names(project, monkeypatch):
    project.configure(
        '[teams.Docs]\npeople = ["bo", "nobody"]\n[[rules]]\ntitle = "docs"\ncategory = "docs"\n'
        '[[rules]]\ntitle = "crash"\ncategory = "bugfix"'
    )
    source = project.write(
        make_commit("docs one", "2026-03-31"),
        make_commit("docs two", "2026-04-01", author="bo"),
        make_commit("crash", "2026-04-02"),
        make_commit("feat: add coupons", "2026-07-01", repo="acme/api"),
        make_commit("feat: add wallets", "2026-07-02", repo="other/api"),
    )
    output = invoke_cli("run", source, "--quarter", "2026q2", "--repo", "SHOP", "--measure", "active_days").stdout
    assert "2026 Q2, acme/shop: 2 active days in 2 units" in output and "days with a commit" in output
    assert re.search(r"maintenance +50.0% +-50.0  █+\n +quality +50.0% +\+50.0  █+", output)
    assert re.search(r"uncategorized +0.0%", output) and "from 2026 Q1" in output

    team_result = invoke_cli("run", "--team", "docs", "--measure", "active_days", "--json")
    team_json = json.loads(team_result.stdout)
    assert (team_json["effort"], team_json["mix"]["maintenance"], team_json["uncategorized"]) == (1, 1, 0)
    assert team_json["pending"] == 0 and "lists nobody" in team_result.stderr
    assert team_json["measure"] == "active_days"
    effort_output, effort_json = invoke_cli("run").stdout, json.loads(invoke_cli("run", "--json").stdout)
    assert "the local categorizer (no LLM)" in effort_output
    effort_days = project.fetch_scalar("SELECT sum(effort_days) FROM work_unit_effort")
    assert (effort_json["measure"], effort_json["effort"]) == ("days", pytest.approx(effort_days))
    assert f"{format_count(effort_days, 'effort day')} in 5 units" in effort_output
    description = effort_json["effort_model"].pop("description")
    assert effort_json["effort_model"] == {"version": EFFORT_MODEL_VERSION, "is_estimate": True, "is_calibrated": False}
    assert description in effort_output and "not calibrated" in description

    queries, fetch_bytes = [], Warehouse.fetch_bytes
    monkeypatch.setattr(
        Warehouse,
        "fetch_bytes",
        lambda *args, **parameters: queries.append(args[1]) or fetch_bytes(*args, **parameters),
    )
    assert "5 active days" in invoke_cli("run", "--measure", "active_days").stdout
    assert queries and not [query for query in queries if "work_unit_investments" in query]

    assert (
        "runs from 2026-03-31 to 2026-07-02" in invoke_cli("run", "--from", "0001-01-01", "--to", "2001-01-01").stderr
    )
    for options, message in {
        ("--repo", "api"): "several repositories. Choose one of: acme/api, other/api",
        ("--repo", "hop"): "Repositories: acme/api, acme/shop, other/api",
        ("--team", "ops"): "Teams: Docs",
        ("--quarter", "last", "--to", "2026-01-01"): "either",
    }.items():
        with pytest.raises(InputError, match=message):
            invoke_cli("run", *options)


def test_issues_without_commits_are_counted_as_units_and_a_pending_period_is_not_compared(project, llm):
    source = project.write(
        make_issue("PAY-1", "Fix the crash", closed_at="2026-02-01T09:00:00Z"),
        make_issue("PAY-2", "Add coupons", closed_at="2026-05-01T09:00:00Z"),
    )
    output = invoke_cli("run", source, "--quarter", "2026Q2", "--model", "small").stdout
    assert "2026 Q2: 1 unit\n" in output and "Shares are of units" in output
    assert "Not compared with 2026 Q1, of which 100.0% is uncategorized" in output
    assert "Categorized by small." in output and "local" not in output
    assert "small for 50.0% and the local categorizer (no LLM) for 50.0%" in invoke_cli("run").stdout
