"""The working tree opens a home that release 0.1.0 filled, loses nothing, and pays for nothing again.

Expected values are what the release itself shows. Only its columns and JSON keys are compared, so additions pass.
"""

import ast
import json
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from materialize_pipeline_tests.fakes.github import GitHubServer
from materialize_pipeline_tests.fakes.jira import JiraServer
from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.release.installation import VIEW_NAMES, read_output
from materialize_pipeline_tests.release.released_home import (
    BATCH_SETTINGS,
    BATCHED_TITLES,
    LLM_OPTIONS,
    MODEL,
    ReleasedHome,
)
from materialize_pipeline_tests.release.source_data import ADAPTATION_COMMIT_COUNT, JIRA_ISSUE_COUNT
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.release import install_release

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

TIMESTAMP_COLUMNS = ("computed_at", "synced_at", "updated_at")
ACTIVE_DAYS_SOURCES = {
    "work_unit_effort": "(SELECT * REPLACE (active_days AS effort_days) FROM work_unit_effort WHERE role = 'author')",
    "work_unit_investments": "(SELECT * REPLACE (active_days AS effort_days) FROM work_unit_investments)",
}


@pytest.fixture(scope="module")
def release():
    return install_release()


@pytest.fixture(scope="module")
def home(release, tmp_path_factory):
    with LlmServer() as llm, GitHubServer() as github, JiraServer(cloud=True) as jira:
        home = ReleasedHome(tmp_path_factory.mktemp("release"), release, llm, github, jira)
        home.fill()
        yield home


@pytest.fixture(scope="module")
def released(home):
    """The home as the release left it, what the release reads from it, and the result of the release's next run."""
    state = SimpleNamespace(buckets=home.release.run_script("cache_buckets.py", "write"))
    state.columns = home.release.read_view_columns()
    state.views = home.release.read_views(state.columns)
    state.snapshot = home.save_snapshot("released")
    state.cache_stats = home.release.run_json_command("cache", "stats")
    state.dagster = home.release.run_script("dagster_state.py")
    home.restore_snapshot(state.snapshot)
    state.next_run = home.release.run_json_command("run", *LLM_OPTIONS)
    state.next_run_jira_pages = home.list_jira_page_requests()
    state.next_run_views = home.release.read_views(state.columns)
    return state


@pytest.fixture(scope="module")
def upgraded(home, released):
    """The working tree's first run. The batch is still open when the run starts, and ends at its third poll."""
    home.restore_snapshot(released.snapshot)
    batch_api = home.llm.batch_api
    batch_api.is_paused, batch_api.poll_count = True, 0
    with home.working_tree.start_command("run", *LLM_OPTIONS, "--json") as process:
        wait_until(lambda: batch_api.poll_count >= 2 or process.poll() is not None, 300)
        batch_api.is_paused = False
        result = json.loads(read_output(process))
    return SimpleNamespace(
        result=result,
        direct_request_count=home.llm.received_count,
        billed_unit_count=home.llm.billed_unit_count,
        jira_pages=home.list_jira_page_requests(),
        views=read_upgraded_views(home, released),
        snapshot=home.save_snapshot("upgraded"),
    )


def read_upgraded_views(home, released):
    """Follow the upgrade step in CHANGELOG.md: the release's `effort_days` is now `active_days`."""
    return home.working_tree.read_views(released.columns, ACTIVE_DAYS_SOURCES)


def assert_same_views(actual_views, expected_views, ignored_columns=()):
    def count_rows(rows):
        return Counter(
            json.dumps({name: value for name, value in row.items() if name not in ignored_columns}, sort_keys=True)
            for row in rows
        )

    for view, rows in expected_views.items():
        actual_rows, expected_rows = count_rows(actual_views[view]), count_rows(rows)
        unexpected_rows, missing_rows = sorted(actual_rows - expected_rows), sorted(expected_rows - actual_rows)
        assert actual_rows == expected_rows, f"{view}: unexpected {unexpected_rows[:3]}, missing {missing_rows[:3]}"


def select_keys(actual, expected):
    """Return `actual` without the object keys, at any depth, that `expected` lacks."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_keys(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_keys, actual, expected, strict=True))
    return actual


def index_units(views):
    return {unit["work_unit_id"]: unit for unit in views["work_unit_investments"]}


def assert_nothing_was_asked(home, snapshot):
    assert (home.llm.received_count, home.llm.billed_unit_count) == (0, 0)
    assert home.llm.batch_api.batches.keys() == snapshot.provider_batches.keys()


def test_release_stored_every_kind_of_state(released):
    assert {view for view, rows in released.views.items() if rows} == set(VIEW_NAMES)
    units = released.views["work_unit_investments"]
    assert {unit["status"] for unit in units} >= {"ok", "overridden", "stale", "pending"}
    assert {unit["model_version"].partition("@")[0] for unit in units} == {"", "local", MODEL}
    assert len({unit["reason"] for unit in units if unit["status"] == "overridden"}) == 3  # Two rules, one override.
    assert sum(item["item_id"].startswith("PAY-") for item in released.views["work_items"]) == 1000
    [batch] = released.snapshot.provider_batches.values()
    assert batch["status"] == "in_progress"
    # Only a request under a budget has an output limit, and its batch holds a reservation.
    assert b"max_completion_tokens" in released.snapshot.provider_files[batch["input_file_id"]]


def test_every_view_shows_the_same_rows(home, released):
    home.restore_snapshot(released.snapshot)
    assert_same_views(home.working_tree.read_views(released.columns), released.views)
    assert_same_views(read_upgraded_views(home, released), released.views)


def test_cache_buckets_of_both_kinds_are_read_back(home, released):
    home.restore_snapshot(released.snapshot)
    expected_stats = {"steps": released.cache_stats["steps"]}
    assert select_keys(home.working_tree.run_json_command("cache", "stats"), expected_stats) == expected_stats
    assert home.working_tree.run_script("cache_buckets.py", "read") == released.buckets
    assert (len(released.buckets["sources"]), len(released.buckets["documents"])) == (2, 2)
    assert released.buckets["step_results"] == [["ab", 2, True]]


def test_dagster_runs_and_partitions_open_and_unchanged_sources_start_no_run(home, released):
    home.restore_snapshot(released.snapshot)
    # Not the repository, which is read again for the cleaned sizes.
    home.working_tree.run_command("sync", home.record_file, home.jira_csv, home.github_export)
    assert home.working_tree.run_script("dagster_state.py") == released.dagster
    assert {run["job"] for run in released.dagster["runs"].values()} == {"sync", "dispatch", "chunk", "finalize"}
    materialized_keys = {key for key, status in released.dagster["partitions"] if status == "MATERIALIZED"}
    assert index_units(released.views)["SHOP-1"]["partition_key"] in materialized_keys


def test_first_run_collects_the_open_batch_and_asks_nothing(released, upgraded):
    assert upgraded.direct_request_count == 0
    assert upgraded.snapshot.provider_batches.keys() == released.snapshot.provider_batches.keys()
    assert upgraded.billed_unit_count == len(BATCHED_TITLES)
    assert upgraded.snapshot.provider_files == {}
    assert {index_units(upgraded.views)[key]["status"] for key in BATCHED_TITLES} == {"ok"}
    # `llm_usage` is among the views: the batch's tokens count toward the run that reserved them.
    assert_same_views(upgraded.views, released.next_run_views, TIMESTAMP_COLUMNS)
    for key in ("model_version", "units", "selected", "overridden", "pending", "failed", "unfinished"):
        assert upgraded.result[key] == released.next_run[key], key


def test_first_run_replaces_active_days_by_the_estimate(home, upgraded):
    home.restore_snapshot(upgraded.snapshot)
    query = (
        "SELECT min(effort_days) AS min_days, max(effort_days) AS max_days FROM work_unit_effort WHERE active_days = 1"
    )
    [row] = home.working_tree.fetch_rows(query)
    assert 0 < row["min_days"] <= row["max_days"] != 1


def test_first_run_resumes_the_sync_after_its_cached_pages(released, upgraded):
    def list_page_tokens(pages):
        return [page.get("nextPageToken") for page in pages]

    assert list_page_tokens(upgraded.jira_pages) == list_page_tokens(released.next_run_jira_pages)
    assert upgraded.jira_pages[0]["nextPageToken"] == "a1200"
    assert sum(item["item_id"].startswith("PAY-") for item in upgraded.views["work_items"]) == JIRA_ISSUE_COUNT
    assert {source["error"] for source in upgraded.views["work_sources"]} == {""}


@pytest.mark.parametrize(
    "extra_settings",
    ['[[rules]]\nlabel = "unused"\ncategory = "risk"\n', '[graph]\nbots = ["unused"]\n'],
    ids=["from_stored_nodes", "from_stored_items"],
)
def test_rebuilt_graph_has_the_same_evidence_hashes(home, released, upgraded, extra_settings):
    """A new rule rebuilds every unit from the stored nodes. A `[graph]` setting rebuilds the nodes too."""
    home.restore_snapshot(upgraded.snapshot)
    home.write_settings(BATCH_SETTINGS + extra_settings)
    home.working_tree.run_command("run", home.record_file, *LLM_OPTIONS)
    assert_nothing_was_asked(home, upgraded.snapshot)
    assert_same_views(read_upgraded_views(home, released), released.next_run_views, TIMESTAMP_COLUMNS)


def test_local_categorizer_has_the_same_version_and_gives_the_same_answers(home, released, upgraded):
    home.restore_snapshot(upgraded.snapshot)
    result = home.working_tree.run_json_command("run", home.record_file, "--force")
    unit_counts = Counter(unit["model_version"] for unit in released.next_run_views["work_unit_investments"])
    assert result["categorized"] == unit_counts[result["model_version"]] > ADAPTATION_COMMIT_COUNT
    assert_same_views(read_upgraded_views(home, released), released.next_run_views, TIMESTAMP_COLUMNS)


def test_sources_read_again_in_full_give_the_same_views_from_cached_answers(home, released, upgraded):
    """Without ClickHouse's files, the sources, their options, the overrides and the answers all come from Postgres."""
    home.restore_snapshot(upgraded.snapshot)
    shutil.rmtree(home.home_directory / "clickhouse")
    home.working_tree.run_command("run", *LLM_OPTIONS)
    home.working_tree.run_command("run", home.record_file)
    assert_nothing_was_asked(home, upgraded.snapshot)
    assert len(home.list_jira_page_requests()) > JIRA_ISSUE_COUNT // 100
    views = read_upgraded_views(home, released)
    assert_same_views(views, released.next_run_views, (*TIMESTAMP_COLUMNS, "partition_key"))


def test_edit_after_the_upgrade_asks_only_about_the_edited_unit(home, released, upgraded):
    """`epic_field` is part of a file's cursor, so the other files are read again, with their remembered options."""
    home.restore_snapshot(upgraded.snapshot)
    home.write_settings('[jira]\nepic_field = "customfield_1"\n')
    edit_file = home.directory / "edit.jsonl"
    edit_file.write_text(json.dumps({"kind": "issue", "id": "OPS-2", "title": "Card declined on every second try"}))
    home.working_tree.run_command("run", home.record_file, home.jira_csv, home.github_export, edit_file, *LLM_OPTIONS)
    [evidence] = home.llm.counts_by_evidence.elements()
    assert "Card declined on every second try" in evidence
    units, previous_units = index_units(read_upgraded_views(home, released)), index_units(upgraded.views)
    assert {key for key in units | previous_units if units.get(key) != previous_units.get(key)} == {"OPS-2"}


def test_python_examples_in_the_releases_docs_run(home, release, released):
    home.restore_snapshot(released.snapshot)
    outputs = home.working_tree.run_script("doc_examples.py", release.source_directory)
    assert {file: len(examples) for file, examples in outputs.items()} == {"docs/cache.md": 3, "docs/settings.md": 1}
    _, step_output, asset_output = outputs["docs/cache.md"]
    assert step_output.startswith("/pricing [Document(") and "PLANS" in step_output
    assert asset_output == "materialized: True\n"
    counts_line, statuses_line = outputs["docs/settings.md"][0].splitlines()
    assert counts_line == f"{len(BATCHED_TITLES)} 0"  # The stale and pending units, and no LLM request.
    expected_statuses = Counter(unit["status"] for unit in released.next_run_views["work_unit_investments"])
    assert dict(ast.literal_eval(statuses_line)) == expected_statuses
