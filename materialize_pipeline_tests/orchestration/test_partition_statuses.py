"""What Dagster shows for partitions and runs agrees with the stores."""

import dagster as dg
import pytest

from materialize_pipeline.analytics.status import read_status
from materialize_pipeline.errors import InputError
from materialize_pipeline.orchestration.config import SyncConfig, validate_backfill_config
from materialize_pipeline.orchestration.instance.partition_events import read_shown_partitions
from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.daemon import get_failure
from materialize_pipeline_tests.support.records import make_commit, make_fixes


def read_last_observation(daemon):
    [record] = daemon.instance.fetch_observations(INVESTMENTS_KEY, limit=1).records
    return {name: value.value for name, value in record.asset_observation.metadata.items()}


def list_shown_partitions(daemon):
    shown = read_shown_partitions(daemon.instance)
    return [shown[key] for key in daemon.list_registered_keys()]


def execute_job(daemon, job_name):
    return daemon.execute(dg.RunRequest(job_name=job_name))


def test_invalid_config_changes_no_status_and_a_local_run_credits_the_llm(daemon, project, llm):
    project.run(project.write(*make_fixes(3)), model="first")

    assert "but is '2026-3-1'" in get_failure(daemon.execute_chunk(from_date="2026-3-1")).message
    assert "No repository is named `shpo`" in get_failure(daemon.execute_chunk(repos=["shpo"])).message
    assert daemon.list_statuses() == ["materialized"] * 3

    assert daemon.execute_chunk(model="local", repos=["shop"]).success
    observation = read_last_observation(daemon)
    assert (observation["reused"], observation["answered by"]) == (3, "first (3)")
    assert all(shown.description.endswith("answered by first") for shown in list_shown_partitions(daemon))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"to_date": "2026-3-1"}, "to_date must look like"),
        ({"from_date": "2026-03-02", "to_date": "2026-03-01"}, "before it starts"),
        ({"max_tokens": -1}, "max_tokens: .* greater than or equal to 0"),
    ],
)
def test_invalid_backfill_config_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        validate_backfill_config({"ops": {"work_unit_investments": {"config": config}}})


def test_statuses_and_descriptions_converge_after_an_override_a_lost_run_and_a_new_taxonomy(daemon, project, llm):
    llm.faults_by_text = {"poison": "refusal"}
    project.run(project.write(*make_fixes(2), make_commit("fix: poison in the cache")), model="first")
    expected_statuses = daemon.list_statuses()
    assert sorted(expected_statuses) == ["failed", "materialized", "materialized"]

    daemon.instance.delete_run(daemon.instance.get_runs(dg.RunsFilter(job_name="chunk"))[0].run_id)
    daemon.instance.wipe_asset_cached_status([INVESTMENTS_KEY])
    item_id = project.fetch_scalar("SELECT min(item_id) FROM work_items WHERE title NOT LIKE '%poison%'")
    project.stores.save_user_settings("override", {item_id: {"risk.security": 1.0}})
    Pipeline().refresh()
    assert daemon.list_statuses() == expected_statuses
    shown = list_shown_partitions(daemon)
    assert sum("100% risk.security | set by an override" in (entry.description or "") for entry in shown) == 1
    assert [entry.failure.partition(" | ")[0] for entry in shown if entry.is_failed] == ["fix: poison in the cache"]
    materialization = daemon.instance.get_latest_materialization_event(INVESTMENTS_KEY).asset_materialization
    totals = {name: value.value for name, value in materialization.metadata.items()}
    assert [totals[f"units, {status}"] for status in ("ok", "overridden", "failed")] == [1, 1, 1]
    assert totals["input tokens, all time"] == llm.input_tokens

    assert not execute_job(daemon, "finalize").get_asset_materialization_events()[1:]
    assert list_shown_partitions(daemon) == shown

    project.configure("[taxonomy.risk]\nsecurity = 'Security.'\nother = 'Anything else.'")
    Pipeline(model="first").refresh()
    assert sorted(daemon.list_statuses()) == ["failed", "materialized", "missing"]


def test_forced_failures_show_their_reasons_and_are_retried_in_one_request(daemon, project, llm):
    poisoned = [make_commit(f"fix: poison in cache {index}") for index in range(3)]
    project.run(project.write(*make_fixes(6), *poisoned), model="first")
    llm.faults_by_text = {"poison": "refusal"}
    message = get_failure(daemon.execute_chunk(model="first", force=True)).message
    execute_job(daemon, "finalize")

    failed_keys = [key for key, shown in read_shown_partitions(daemon.instance).items() if shown.is_failed]
    [(reason, failure_count)] = read_status(project.stores).failures.items()
    assert (len(failed_keys), failure_count, project.count_statuses()) == (3, 3, {"ok": 9})
    for key in failed_keys:
        records_filter = dg.AssetRecordsFilter(INVESTMENTS_KEY, asset_partitions=[key])
        [record] = daemon.instance.fetch_failed_materializations(records_filter, limit=5).records
        failure = record.event_log_entry.dagster_event.event_specific_data.asset_materialization_failure
        assert key in message
        assert failure.metadata["failure"].text.endswith(reason)

    llm.faults_by_text.clear()
    llm.reset()
    result = execute_job(daemon, "retry_failed")
    [output] = [event for event in result.all_events if event.is_successful_output]
    assert (llm.billed_unit_count, output.step_output_data.metadata["LLM requests, whole run"].value) == (3, 1)
    assert (daemon.list_statuses(), read_status(project.stores).failures) == (["materialized"] * 9, {})


def test_spent_budget_is_explained_and_a_higher_one_resumes_a_forced_run(daemon, project, llm):
    project.configure("[llm]\ninput_price = 1\noutput_price = 4")
    project.run(project.write(*make_fixes(30)), model="first")
    llm.reset()
    tags = {"dagster/backfill": "limited"}
    for _ in range(2):
        daemon.execute_chunk(tags=tags, model="first", force=True, max_tokens=3000)
        observation = read_last_observation(daemon)
        assert 0 < observation["deferred"] == 30 - llm.billed_unit_count < 30
        assert observation["cost, whole run"] > 0
        assert "max_tokens (3,000)" in observation["left for later"]
        assert "`run_id: limited`" in observation["left for later"]
    daemon.execute_chunk(model="first", force=True, max_tokens=100_000, run_id="limited")
    assert llm.billed_unit_count == 30


@pytest.mark.slow
@pytest.mark.parametrize("has_live_backfill", [False, True])
def test_removed_source_leaves_no_title_in_dagster(daemon, project, llm, monkeypatch, has_live_backfill):
    source = project.write(make_commit("feat: acquire Zorblatt"), name="secret.jsonl")
    project.run(project.write(*make_fixes(1)))
    project.run(source, model="first", max_tokens=0)
    llm.faults_by_text = {"Zorblatt": "refusal"}
    assert not daemon.execute_chunk(-1, -1, model="first").success
    llm.faults_by_text.clear()
    assert daemon.execute_chunk(-1, -1, model="first").success

    def find_tables_with_title():
        tables = daemon.execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'materialize_dagster'")
        query = "SELECT 1 FROM materialize_dagster.{} AS row WHERE row::text LIKE '%Zorblatt%'"
        return {table for (table,) in tables if daemon.execute_sql(query.format(table))}

    assert find_tables_with_title() == {"event_logs", "asset_keys"}
    monkeypatch.setattr(
        "materialize_pipeline.orchestration.maintenance.has_active_backfill", lambda _: has_live_backfill
    )
    Pipeline().remove_source(source)
    assert find_tables_with_title() == set()
    assert daemon.list_statuses() == ["materialized"] * (1 + has_live_backfill)


def test_sync_in_an_empty_home_says_how_to_add_a_source(daemon):
    [event] = execute_job(daemon, "sync").get_asset_materialization_events()
    assert "To add a source" in event.step_materialization_data.materialization.metadata["next step"].text


def test_relative_source_starts_from_the_project_directory(tmp_path):
    (tmp_path / "project/clone").mkdir(parents=True)
    specs = SyncConfig(sources=["clone", "jira:PAY"]).build_specs(tmp_path / "project")
    assert [spec.name for spec in specs] == [str(tmp_path / "project/clone"), "jira:PAY"]
