import dagster as dg
import pytest

from materialize_pipeline.orchestration import assets
from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.daemon import get_failure
from materialize_pipeline_tests.support.records import make_commit, make_fixes, make_issue, make_pull_request


def sync_and_dispatch(daemon, *records):
    Pipeline().sync([daemon.project.write(*records)])
    Pipeline().build_graph()


@pytest.mark.parametrize(
    "asset", [assets.work_items, assets.work_graph, assets.work_unit_investments, assets.work_unit_membership]
)
def test_each_asset_describes_itself(asset):
    [spec] = asset.specs
    assert spec.description
    assert spec.kinds
    assert len(spec.metadata["dagster/column_schema"].columns) > 4


def test_a_key_contains_the_ticket_or_else_the_pull_request_and_its_run_reports_the_mix(daemon, configured_llm):
    fix, feature = make_commit("PAY-12 stop the crash"), make_commit("add coupons")
    sync_and_dispatch(
        daemon, make_issue("PAY-12", "Checkout crashes"), fix, make_pull_request(7, "Coupons", [feature]), feature
    )
    assert sorted(key.partition("~")[0] for key in daemon.list_registered_keys()) == ["PAY-12", "acme/shop#7"]

    [observation] = daemon.execute_chunk().get_asset_observation_events()
    metadata = {
        name: value.value for name, value in observation.asset_observation_data.asset_observation.metadata.items()
    }
    assert (metadata["categorized"], metadata["input tokens, whole run"]) == (2, configured_llm.input_tokens)
    assert "%" in metadata["mix, by units"]
    records = daemon.instance.fetch_materializations(INVESTMENTS_KEY, limit=5).records
    assert any("Checkout crashes | " in record.asset_materialization.metadata["unit"].text for record in records)


def test_the_runs_of_a_forced_backfill_and_of_its_retry_pay_once_for_each_unit(daemon, configured_llm):
    sync_and_dispatch(daemon, *make_fixes(6), make_commit("fix: poison in the cache"))
    daemon.execute_chunk()
    configured_llm.faults_by_text = {"poison": "refusal"}
    failed = daemon.execute_chunk(tags={"dagster/backfill": "first"}, force=True)
    assert "1 of 7 units failed" in get_failure(failed).message
    assert daemon.project.count_statuses() == {"ok": 7}, "a forced run that fails destroys no answer"

    configured_llm.faults_by_text.clear()
    configured_llm.reset()
    assert daemon.execute_chunk(
        tags={"dagster/backfill": "second", "dagster/root_backfill_id": "first"}, force=True
    ).success
    assert configured_llm.billed_unit_count == 1
    assert daemon.execute_chunk(tags={"dagster/backfill": "another"}, force=True).success
    assert configured_llm.billed_unit_count == 8


def test_partitions_outside_the_window_stay_missing_even_if_the_run_fails(daemon, configured_llm):
    configured_llm.faults_by_text = {"poison": "refusal"}
    sync_and_dispatch(
        daemon, *make_fixes(2), make_commit("fix: poison in the cache"), *make_fixes(3, start=2, day="2025-01-06")
    )
    assert not daemon.execute_chunk(from_date="2026-01-01").success
    assert sorted(daemon.list_statuses()) == ["failed", *["materialized"] * 2, *["missing"] * 3]


def test_expected_errors_name_the_fix_and_contain_no_api_key(daemon, new_project, configured_llm):
    sync_and_dispatch(daemon, *make_fixes(3))
    assert "must look like 2026-03-31" in get_failure(daemon.execute_chunk(from_date="last week")).message
    assert "Name the earlier key first" in get_failure(daemon.execute_chunk(2, 0)).message

    configured_llm.api_key = "another"
    error = get_failure(daemon.execute_chunk())
    assert "OPENAI_API_KEY" in error.message
    assert not (error.cause or error.context or "asyncio" in "".join(error.stack))
    assert daemon.execute_sql("SELECT count(*) FROM materialize_dagster.event_logs WHERE event LIKE '%sk-test%'") == [
        (0,)
    ]


def test_a_worker_with_another_clickhouse_refuses_its_chunk(daemon, tmp_path, monkeypatch):
    sync_and_dispatch(daemon, *make_fixes(3))
    monkeypatch.delenv("MATERIALIZE_CLICKHOUSE_URL", raising=False)
    monkeypatch.setenv("MATERIALIZE_HOME", str(tmp_path / "elsewhere"))
    assert "same MATERIALIZE_CLICKHOUSE_URL" in get_failure(daemon.execute_chunk()).message
    assert "materialized" not in daemon.list_statuses()


def test_a_run_from_the_command_line_names_the_code_location_of_the_ui(daemon):
    daemon.sync(*make_fixes(1))
    [run] = daemon.instance.get_runs(dg.RunsFilter(tags={".dagster/repository": "__repository__@materialize_pipeline"}))
    assert run.remote_job_origin.job_name == "sync"
