import dagster as dg
import pytest

from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY
from materialize_pipeline_tests.support.daemon import FULL_CYCLE, count_members
from materialize_pipeline_tests.support.records import make_commit, make_fixes

TABLES = "runs run_tags event_logs asset_event_tags asset_check_executions snapshots dynamic_partitions".split()  # noqa: SIM905


def count_rows(daemon):
    names = [*(f"materialize_dagster.{table}" for table in TABLES), "materialize.checkpoints"]
    counts = {name: daemon.execute_sql(f"SELECT count(*) FROM {name}")[0][0] for name in names}
    return counts | {"generations": daemon.project.fetch_scalar("SELECT uniqExact(generation) FROM membership")}


@pytest.mark.slow
def test_a_graph_far_above_max_partitions_keeps_its_results_and_can_be_redone(daemon, project, llm):
    project.configure("model = 'first'\n[dagster]\nmax_partitions = 5")
    daemon.sync(*make_fixes(24))
    assert daemon.run_until_idle() == FULL_CYCLE
    first_keys = daemon.list_registered_keys()
    assert (len(first_keys), count_members(project), llm.billed_unit_count) == (5, 24, 24)

    daemon.sync(make_commit("feat: reworded", name=make_fixes(1)[0]["message"]))
    assert daemon.run_until_idle() == FULL_CYCLE
    assert llm.billed_unit_count == 25

    assert project.run(force=True).tally.categorized == 24
    assert (daemon.run_until_idle(), len(daemon.list_registered_keys()), llm.billed_unit_count) == ([], 5, 49)

    project.configure("model = 'second'\n[dagster]\nmax_partitions = 5")
    assert "chunk" not in daemon.run_until_idle()
    assert daemon.execute_chunk().success
    assert daemon.run_until_idle() == ["finalize"]
    assert (count_members(project), project.count_statuses(), llm.billed_unit_count) == (24, {"ok": 24}, 73)
    assert daemon.list_statuses() == ["materialized"] * 5
    assert not set(first_keys) & set(daemon.list_registered_keys())


def test_max_partitions_retires_no_key_that_still_needs_an_answer(daemon, project, configured_llm):
    project.configure("max_tokens = 0\n[dagster]\nmax_partitions = 2")
    daemon.sync(*make_fixes(6))
    assert daemon.run_until_idle() == FULL_CYCLE
    assert daemon.list_statuses() == ["missing"] * 6


@pytest.mark.slow
def test_history_stops_growing_and_partitions_stay_materialized(daemon, project, configured_llm):
    project.configure("[dagster]\nhistory_runs = 3")
    row_counts = []
    for edit in range(4):
        project.run(project.write(*make_fixes(5), make_commit(f"feat: edit {edit}", name="edited")))
        row_counts.append(count_rows(daemon))
    assert row_counts[-1] == row_counts[-2]
    assert row_counts[-1]["materialize_dagster.runs"] == 3

    daemon.instance.wipe_asset_cached_status([INVESTMENTS_KEY])
    assert daemon.list_statuses() == ["materialized"] * 6


def test_syncs_that_change_nothing_are_expired(daemon, project):
    project.configure("[dagster]\nhistory_days = 7")
    for _ in range(2):
        daemon.execute_sql(
            "UPDATE materialize_dagster.runs SET create_timestamp = create_timestamp - interval '8 days'"
        )
        latest = daemon.execute(dg.RunRequest(job_name="sync"))
    assert daemon.instance.get_run_ids() == [latest.run_id]
