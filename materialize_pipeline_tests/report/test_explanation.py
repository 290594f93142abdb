import json
import re

import pytest

from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.organization import MARKUP, SETTINGS
from materialize_pipeline_tests.support.records import make_commit, make_sha


def test_explanation_of_any_member_matches_the_views(organization):
    output = invoke_cli("explain", make_sha("feat: add refund mail")[:7], color=True).stdout
    key, version = organization.fetch_rows(
        "SELECT partition_key, model_version FROM work_unit_investments WHERE work_unit_id = 'PAY-2'"
    )[0]
    for expected_text in (
        key,
        version,
        "stale",
        "no LLM",
        "PAY-1",
        "closes PAY-2",
        "acme/shop#7 contains it",
        "2026-04-01",
    ):
        assert expected_text in output
    assert "https://jira.example.org/browse/PAY-2" in output and "javascript" not in output

    explanation = json.loads(invoke_cli("explain", "#7", "--json").stdout)
    for json_key, view, columns in [
        ("members", "work_unit_items", ["item_id", "kind"]),
        ("quotes", "work_unit_quotes", ["item_id", "quote"]),
        ("effort", "work_unit_effort", ["day", "author", "role", "effort_days", "active_days", "effort_lines"]),
    ]:
        rows = organization.fetch_rows(f"SELECT {', '.join(columns)} FROM {view} WHERE work_unit_id = 'PAY-2'")
        assert rows and sorted(tuple(row[column] for column in columns) for row in explanation[json_key]) == sorted(
            rows
        )

    assert "the rule: label security" in invoke_cli("explain", "PAY-3").stdout
    assert "None yet" in invoke_cli("explain", make_sha("perf: cache prices")).stdout
    markup_output = invoke_cli("explain", make_sha(MARKUP), color=True).stdout
    assert (
        "<img src=x onerror=alert(1)> [bold]$x[/]" in markup_output
        and "\x1b[2J" not in markup_output
        and "\u202e" not in markup_output
    )
    assert "an issue that is not resolved" in invoke_cli("explain", "pay-5").stdout
    no_unit = json.loads(invoke_cli("explain", "PAY-5", "--json").stdout)
    assert no_unit["unit"] is None and no_unit["reason"].startswith("PAY-5 is in no unit.")
    Pipeline().sync([organization.write(make_commit("fix: too new"), name="new.jsonl")])
    assert "Use `run` first" in invoke_cli("explain", make_sha("fix: too new")).stdout


def test_effort_is_explained_by_role_and_day_as_an_estimate(organization):
    explanation = json.loads(invoke_cli("explain", "PAY-2", "--json").stdout)
    days_by_role = explanation["effort_by_role"]
    assert days_by_role["author"] > days_by_role["reviewer"] > days_by_role["worklog"] == 0
    assert sum(days_by_role.values()) == pytest.approx(explanation["unit"]["effort_days"])
    effort_model = explanation["effort_model"]
    assert (effort_model["version"], effort_model["is_calibrated"]) == (EFFORT_MODEL_VERSION, False)

    output = invoke_cli("explain", "PAY-2").stdout
    assert re.search(rf"2026-04-02 +reviewer +{days_by_role['reviewer']:.2f} +acme/shop, Cy Chen", output)
    assert "a fraction of the work reviewed" in output and effort_model["description"] in output

    worklog_output = invoke_cli("explain", "PAY-3").stdout
    assert re.search(r"2026-05-03 +worklog +0.75 ", worklog_output)
    assert re.search(r"2026-05-04 +author +0.00 +1.00 +14 .*replaced by their worklog", worklog_output)
    assert "no commit, merged pull request, review or worklog" in invoke_cli("explain", "PAY-4").stdout


def test_missing_issue_url_is_derived_from_jira_url(organization, monkeypatch):
    organization.configure(SETTINGS + '[jira]\nurl = "https://file.example.org/"')
    assert "https://file.example.org/browse/PAY-3" in invoke_cli("explain", "PAY-3").stdout
    monkeypatch.setenv("JIRA_URL", "https://variable.example.org/")
    assert "https://variable.example.org/browse/PAY-3" in invoke_cli("explain", "PAY-3").stdout
