"""Dagster's daemon and command line, started through `dev` and `exec`."""

import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from materialize_pipeline_tests.support.daemon import FULL_CYCLE, get_partition_statuses
from materialize_pipeline_tests.support.deployment import is_alive, list_process_tree, run_deployment
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit, make_fixes

pytestmark = pytest.mark.slow

MATERIALIZE_COMMAND = (
    "exec dagster asset materialize -m materialize_pipeline.definitions --select work_unit_investments"
)


def fetch_count(project, query):
    return int(project.run_cli("sql", query, "--format", "csv").stdout.split()[-1])


def test_daemon_runs_from_sync_to_membership_on_loopback_and_leaves_no_process(tmp_path, configured_llm):
    project = Project(tmp_path)
    (tmp_path / "yaml.py").write_text("raise SystemExit('imported from the analyzed repository')")
    (tmp_path / ".env").write_text("MATERIALIZE_MODEL=local")
    with run_deployment(project, [Path(sys.executable).with_name("materialize-pipeline"), "dev"]) as dagster:
        (tmp_path / "yaml.py").unlink()
        project.run_cli("sync", project.write(*make_fixes(12)))
        dagster.wait_until_idle()
        assert dagster.list_job_names() == ["sync", *FULL_CYCLE]
        assert (
            fetch_count(project, "SELECT uniqExact(item_id) FROM work_unit_membership")
            == configured_llm.billed_unit_count
            == 12
        )

        assert "already running" in project.run_cli("dev", status=2).stderr
        result = json.loads(project.run_cli("run", project.write(*make_fixes(20)), "--json").stdout)
        dagster.wait_until_idle()
        assert (result["categorized"], configured_llm.billed_unit_count, dagster.list_job_names()) == (
            8,
            20,
            ["sync", *FULL_CYCLE] * 2,
        )

        configured_llm.hold_after = 0
        project.run_cli("sync", project.write(*make_fixes(21)))
        configured_llm.wait_until_held(timeout=300)
        assert dagster.terminate_run(dagster.list_runs()[-1]["id"]) == "CANCELED"
        configured_llm.release()
        dagster.wait_until_idle("1 unit left pending by a cancelled run")
        configured_llm.reset()
        project.run_cli("sync", project.write(*make_fixes(23)))
        dagster.wait_until_idle("1 unit left pending by a cancelled run")
        assert (configured_llm.billed_request_count, configured_llm.billed_unit_count) == (1, 2)

        configured_llm.hold_after = 0
        project.run_cli("sync", project.write(*make_fixes(24)))
        configured_llm.wait_until_held(timeout=300)
        process_tree = list_process_tree(dagster.process)
        connections = []
        for process in process_tree:
            with suppress(psutil.NoSuchProcess):  # An earlier run's process may have just exited.
                connections += process.net_connections()
        assert {tuple(connection.laddr) for connection in connections if not connection.raddr} == {
            ("127.0.0.1", dagster.port)
        }
        assert {connection.raddr.ip for connection in connections if connection.raddr} == {"127.0.0.1"}

        dagster.process.send_signal(signal.SIGINT)
        assert dagster.process.wait(90) == 0
        assert [process for process in process_tree if is_alive(process)] == []
    assert "Traceback" not in dagster.log_path.read_text()
    [waiting] = json.loads(project.run_cli("status", "--json").stdout)["waiting"]
    assert (waiting["reason"], waiting["units"]) == ("cancelled", 2)


def test_forced_backfill_resumes_after_ctrl_c_and_a_restart(project, llm):
    project.configure("concurrency = 1\n[llm]\nunits_per_request = 2")
    project.run(project.write(*make_fixes(6)), model="first")
    llm.reset()
    llm.hold_after = 1
    with run_deployment(project) as dagster:
        backfill_id = dagster.launch_backfill(model="first", force=True)
        llm.wait_until_held(timeout=300)
        dagster.process.send_signal(signal.SIGINT)
        assert dagster.process.wait(90) == 0
    assert "Error" not in dagster.log_path.read_text()

    llm.release()
    llm.reset()
    with run_deployment(project) as dagster:
        assert dagster.wait_for_backfill(backfill_id) == "COMPLETED_SUCCESS"
    assert llm.billed_unit_count == 4


def test_dagster_cli_materializes_a_partition_or_a_range(daemon, project, configured_llm):
    daemon.sync(*make_fixes(5), make_commit("fix: poison in the cache", day="2020-01-06"))
    daemon.execute(*daemon.evaluate_tick())
    keys = daemon.list_registered_keys()
    assert "categorized: 1" in project.run_cli(*MATERIALIZE_COMMAND.split(), "--partition", keys[0]).stderr
    assert get_partition_statuses(daemon.instance) == ["materialized", *["missing"] * 5]

    configured_llm.faults_by_text = {"poison": "refusal"}
    stderr = project.run_cli(
        *MATERIALIZE_COMMAND.split(), "--partition-range", f"{keys[2]}...{keys[5]}", status=1
    ).stderr
    assert "1 of 4 units failed" in stderr
    assert daemon.list_statuses() == ["materialized", "missing", *["materialized"] * 3, "failed"]
