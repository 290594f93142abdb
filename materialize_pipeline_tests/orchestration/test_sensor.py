import json

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from materialize_pipeline.errors import InputError
from materialize_pipeline.orchestration import partitions
from materialize_pipeline.orchestration.runner import Runner
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline_tests.support.daemon import FULL_CYCLE, count_members
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.records import make_commit, make_fixes


def list_requested_models(llm):
    return {json.loads(body)["model"] for body in llm.bodies}


def test_a_sync_leads_to_membership_with_chunks_for_exactly_the_new_units(daemon, project, configured_llm):
    assert daemon.run_until_idle() == []
    assert "Nothing is synced" in daemon.skip_reason
    daemon.sync(*make_fixes(8))
    assert daemon.run_until_idle() == FULL_CYCLE
    assert (count_members(project), configured_llm.billed_unit_count, list_requested_models(configured_llm)) == (
        8,
        8,
        {"configured"},
    )

    daemon.sync(*make_fixes(11))
    daemon.execute(*daemon.evaluate_tick())
    [chunk] = daemon.evaluate_tick()
    assert (
        partitions.build_range_tags(daemon.list_registered_keys()[8], daemon.list_registered_keys()[10]).items()
        <= chunk.tags.items()
    )
    daemon.execute(chunk)
    assert daemon.run_until_idle() == ["finalize"]
    assert (count_members(project), configured_llm.billed_unit_count, daemon.skip_reason) == (11, 11, "All is current.")
    assert daemon.list_statuses() == ["materialized"] * 11

    daemon.execute(dg.RunRequest(job_name="sync"))
    assert daemon.run_until_idle() == []

    daemon.sync({"kind": "delete", "id": f"acme/shop@{make_fixes(1)[0]['sha']}"})
    assert daemon.run_until_idle() == ["dispatch", "finalize"]
    assert (count_members(project), len(daemon.list_registered_keys()), configured_llm.billed_unit_count) == (
        10,
        10,
        11,
    )


def test_an_idle_tick_opens_neither_clickhouse_nor_the_instance(daemon, project, monkeypatch):
    daemon.sync(*make_fixes(2))
    assert daemon.run_until_idle() == FULL_CYCLE
    with monkeypatch.context() as patch:
        patch.setattr(Warehouse, "_open_client", None)
        with dg.build_sensor_context(cursor=daemon.cursor, definitions=daemon.defs) as context:
            assert daemon.sensor.evaluate_tick(context).skip_message == "All is current."
    project.configure('[[rules]]\ncategory = "risk.security"\ntitle = "step 1"')
    assert daemon.run_until_idle() == ["dispatch", "finalize"]


def test_a_failed_unit_fails_alone_and_is_retried_with_exponential_backoff(daemon, project, configured_llm):
    configured_llm.faults_by_text = {"poison": "refusal"}
    daemon.sync(*make_fixes(4), make_commit("fix: poison in the cache"))
    assert daemon.run_until_idle() == FULL_CYCLE
    assert sorted(daemon.list_statuses()) == ["failed", *["materialized"] * 4]
    assert (count_members(project), project.count_statuses()) == (4, {"ok": 4, "failed": 1})
    assert "1 unit waiting for a retry" in daemon.skip_reason

    retry_delays = []
    for _ in range(2):
        retry_delays.append(0)
        while "chunk" not in daemon.run_until_idle():
            daemon.advance_clock(31)
            retry_delays[-1] += 31
            assert retry_delays[-1] < 400
    assert 31 < retry_delays[0] < retry_delays[1]

    configured_llm.faults_by_text.clear()
    configured_llm.reset()
    daemon.advance_clock(3600)
    assert daemon.run_until_idle() == ["chunk", "finalize"]
    assert (configured_llm.billed_unit_count, count_members(project), daemon.list_statuses()) == (
        1,
        5,
        ["materialized"] * 5,
    )


def test_membership_does_not_wait_for_the_retry_of_a_slow_chunk(daemon, project, configured_llm):
    configured_llm.faults_by_text = {"poison": "refusal"}
    daemon.sync(*make_fixes(2), make_commit("fix: poison in the cache"))
    daemon.execute(*daemon.evaluate_tick())
    daemon.execute(*daemon.evaluate_tick())
    daemon.advance_clock(90)
    assert [request.job_name for request in daemon.evaluate_tick()] == ["finalize"]


def test_a_failing_graph_is_not_built_in_a_loop(daemon, monkeypatch):
    daemon.sync(*make_fixes(2))
    with monkeypatch.context() as patch:
        patch.setattr("materialize_pipeline.orchestration.assets.dispatch_graph", None)
        assert daemon.run_until_idle() == ["dispatch"]
    assert "graph failed" in daemon.skip_reason
    daemon.advance_clock(21)
    assert daemon.run_until_idle() == FULL_CYCLE


def test_one_budget_lasts_until_the_data_or_the_budget_changes(daemon, project, configured_llm):
    project.configure("max_tokens = 2500\n[dagster]\nchunk_size = 30")
    daemon.sync(*make_fixes(60))
    assert daemon.run_until_idle() == ["dispatch", "chunk", "chunk", "finalize"]
    assert 0 < configured_llm.input_tokens + configured_llm.output_tokens <= 2500
    assert sorted(daemon.list_statuses()) == ["materialized"] * configured_llm.billed_unit_count + ["missing"] * (
        60 - configured_llm.billed_unit_count
    )
    daemon.advance_clock(86_400)
    assert daemon.run_until_idle() == []
    assert "budget is spent" in daemon.skip_reason

    project.configure("")
    assert daemon.run_until_idle()[-2:] == ["chunk", "finalize"]
    assert (count_members(project), configured_llm.billed_unit_count) == (60, 60)


def test_a_sync_in_the_middle_of_a_run_skips_nothing_and_repeats_nothing(daemon, project, configured_llm):
    daemon.sync(*make_fixes(6))
    daemon.execute(*daemon.evaluate_tick())
    [chunk] = daemon.evaluate_tick()
    queued = daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("chunk"), tags=chunk.tags)
    assert daemon.run_until_idle() == []

    daemon.sync(make_commit("feat: reworded", name=make_fixes(1)[0]["message"]), *make_fixes(2, start=6))
    assert daemon.run_until_idle() == ["dispatch"]
    daemon.execute(dg.RunRequest(job_name="finalize"))
    assert len(daemon.list_registered_keys()) == 9, "a superseded key stays while a range may hold it"
    assert daemon.execute(chunk).success
    daemon.instance.delete_run(queued.run_id)

    assert daemon.run_until_idle() == ["chunk", "finalize"]
    assert (count_members(project), configured_llm.billed_unit_count, len(configured_llm.counts_by_evidence)) == (
        8,
        8,
        8,
    )
    assert daemon.list_statuses() == ["materialized"] * 8


def test_membership_runs_once_after_a_backfill_and_not_between_its_runs(daemon, configured_llm):
    daemon.sync(*make_fixes(4))
    daemon.run_until_idle()
    backfill = PartitionBackfill("abc", BulkActionStatus.REQUESTED, False, {}, 0.0, serialized_asset_backfill_data="")
    daemon.instance.add_backfill(backfill)
    for first in 0, 2:
        daemon.execute_chunk(first, first + 1, {"dagster/backfill": "abc"}, force=True)
        assert daemon.run_until_idle() == []
    daemon.instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_SUCCESS))
    assert daemon.run_until_idle() == ["finalize"]
    assert configured_llm.billed_unit_count == 8


def test_the_sensor_leaves_a_command_its_own_model_between_the_commands_runs(
    daemon, project, configured_llm, monkeypatch
):
    execute, jobs_between_runs = Runner._execute, []

    def execute_then_tick(*arguments):
        execute(*arguments)
        jobs_between_runs.append(daemon.run_until_idle())

    monkeypatch.setattr(Runner, "_execute", execute_then_tick)
    project.run(project.write(*make_fixes(5)), model="chosen")
    assert jobs_between_runs == [[]] * 4
    assert (configured_llm.billed_unit_count, list_requested_models(configured_llm)) == (5, {"chosen"})
    assert daemon.evaluate_tick(), "the pause ends with the command"


def test_going_back_to_an_earlier_model_shows_its_answers_and_pays_nothing(daemon, project, llm):
    daemon.sync(*make_fixes(3))
    versions_in_views = []
    for model in "first", "second", "first":
        project.configure(f'model = "{model}"')
        daemon.run_until_idle()
        if model == "second":
            project.run()
        versions_in_views.append(project.fetch_rows("SELECT DISTINCT model_version FROM work_unit_investments"))
    assert versions_in_views[0] == versions_in_views[2] != versions_in_views[1]
    assert llm.billed_unit_count == 6


def test_a_killed_run_is_failed_and_its_work_resumed(daemon, project, configured_llm):
    configured_llm.hold_after = 1
    with project.start_cli("run", project.write(*make_fixes(18)), "--concurrency", 1) as command:
        try:
            configured_llm.wait_until_held(timeout=200)
            assert daemon.run_until_idle() == []
            assert "materialize-pipeline run" in daemon.skip_reason
        finally:
            command.kill()
    configured_llm.release()
    wait_until(daemon.run_until_idle)
    assert daemon.instance.get_runs_count(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE])) == 1
    assert (count_members(project), daemon.list_statuses()) == (18, ["materialized"] * 18)


def test_a_bad_setting_fails_the_tick_with_its_cause_and_a_bad_cursor_does_not(daemon, project):
    daemon.cursor = "edited by hand"
    assert daemon.evaluate_tick() == []
    project.configure("modle = 'x'")
    with pytest.raises(InputError, match="unknown field `modle`"):
        daemon.evaluate_tick()
