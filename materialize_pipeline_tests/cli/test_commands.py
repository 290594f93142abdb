"""Commands, each run in a subprocess."""

import json
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit, make_fixes
from materialize_pipeline_tests.support.repository import Repository


def test_first_run_needs_no_setup_and_leaves_no_process(tmp_path):
    repository = Repository(tmp_path / "my shop")
    repository.commit("feat: add checkout", {"a.py": "1\n"})
    repository.commit("fix: round totals", {"a.py": "2\n"})
    output = Project(tmp_path / "my shop").run_cli("run", ".").stdout.lower()
    assert all(expected_text in output for expected_text in ("feature", "quality", "50", "uncategorized", "local"))
    assert repository.run_git("status", "--porcelain").strip() == ""
    live_processes = [
        process for process in psutil.process_iter(["cmdline", "status"]) if process.info["status"] != "zombie"
    ]
    assert not [process for process in live_processes if str(tmp_path) in " ".join(process.info["cmdline"] or [])]


def test_exhausted_budget_exits_with_3_and_dry_run_predicts_the_remaining_requests(project, llm):
    project.configure("[llm]\ninput_price = 1\noutput_price = 4")
    first_run = json.loads(
        project.run_cli(
            "run", project.write(*make_fixes(30)), "--model=m", "--max-tokens=2500", "--json", status=3
        ).stdout
    )
    assert (first_run["units"], first_run["categorized"] + first_run["pending"], first_run["failed"]) == (30, 30, 0)
    assert (first_run["llm_requests"], first_run["input_tokens"]) == (llm.billed_request_count, llm.input_tokens)
    assert first_run["cost"] == pytest.approx((llm.input_tokens + 4 * llm.output_tokens) / 1e6)
    assert f"Categorize {first_run['pending']} units with m" in project.run_cli("status").stdout

    llm.reset()
    dry_run = project.run_cli("run", "--model=m", "--show-requests")
    assert llm.received_count == 0
    assert f"{first_run['pending']} of 30 units" in dry_run.stderr
    project.run(model="m")
    assert sorted(dry_run.stdout.splitlines()) == sorted(body.decode() for body in llm.bodies)


def test_run_without_changes_imports_no_heavy_library(project, llm, monkeypatch):
    project.run(project.write(*make_fixes(3)), model="m")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported_modules = {
        line.rpartition("|")[2].strip() for line in project.run_cli("run", "--model=m").stderr.splitlines()
    }
    assert "clickhouse_connect" in imported_modules
    assert imported_modules.isdisjoint({"dagster", "openai", "alembic", "sqlalchemy", "pandas", "rich"})


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_does_not_request_received_answers_again(project, llm, signal_number):
    llm.hold_after = 3
    with project.start_cli("run", project.write(*make_fixes(60)), "--model=m", "--concurrency=2") as run:
        try:
            llm.wait_until_held(2, timeout=200)
            run.send_signal(signal_number)
            _, stderr = run.communicate(timeout=60)
        finally:
            run.kill()
    assert "Traceback" not in stderr
    assert run.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    llm.release()
    assert project.run_cli("sql", "SELECT sum(requests) FROM llm_usage", "--format=csv").stdout.split()[-1] == "3"
    project.run(model="m")
    assert (llm.billed_unit_count, project.count_statuses()) == (60, {"ok": 60})


def test_invalid_api_key_fails_with_one_line_that_omits_the_key(project, llm):
    llm.api_key = "another"
    stderr = project.run_cli("run", project.write(*make_fixes(30)), "--model=m", status=1).stderr
    assert stderr.splitlines()[-1].startswith("Error: The LLM endpoint refused the key")
    assert "sk-test" not in stderr
    with project.open_instance() as instance:
        log_entries = [entry.to_json() for run in instance.get_runs() for entry in instance.all_logs(run.run_id)]
    assert "refused the key" in str(log_entries)
    assert "sk-test" not in str(log_entries)


def test_invalid_input_is_reported_and_leaves_stored_data_intact(project):
    project.run(project.write(*make_fixes(2)))
    expected_views = project.snapshot_views()
    (project.directory / "plain").mkdir()
    Repository(project.directory / "empty")
    (project.directory / "bad.jsonl").write_text(json.dumps(make_commit("fine")) + "\n{broken\n")
    for arguments, expected_message in [
        (["missing"], "does not exist"),
        (["plain"], "not a git repository"),
        (["empty"], "empty repository"),
        (["bad.jsonl"], "line 2"),
        (["--from=2026-04-01", "--to=2026-03-01"], "before it starts"),
    ]:
        assert expected_message in project.run_cli("run", *arguments, status=2).stderr
    assert project.snapshot_views() == expected_views


@pytest.mark.parametrize(("name", "scheme"), [("Postgres", "postgresql"), ("ClickHouse", "http")])
def test_unreachable_server_is_named_without_its_password(project, name, scheme):
    project.stores.settings.ensure_directory("clickhouse")  # A new home is announced.
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"{scheme}://ann:hunter2@127.0.0.1:{closed_socket.getsockname()[1]}/db"
        project.variables[f"MATERIALIZE_{name.upper()}_URL"] = url
        stderr = project.run_cli("run", project.write(*make_fixes(1)), status=1).stderr
    assert stderr.startswith(f"Error: Cannot reach {name}")
    assert "hunter2" not in stderr
    assert len(stderr.splitlines()) == 2


def test_sql_runs_queries_and_rejects_writes(project):
    project.run(project.write(make_commit('fix: \x1b[31mred, "quoted"')))
    query = "-- a = comment\nSELECT title, 100 % 7 AS n FROM work_items;"
    assert json.loads(project.run_cli("sql", query, "--format=jsonl").stdout) == {
        "title": 'fix: \x1b[31mred, "quoted"',
        "n": 2,
    }
    assert "\x1b" not in project.run_cli("sql", query).stdout
    for statement in "TRUNCATE TABLE items", "SELECT 1; DROP TABLE items", "SELECT 1 INTO OUTFILE 'out'", "SELECT nope":
        project.run_cli("sql", statement, status=2)
    assert "only read-only queries" in project.run_cli("sql", "DROP TABLE items", status=2).stderr
    assert project.fetch_scalar("SELECT count() FROM work_items") == 1
    assert not (project.directory / "out").exists()


def test_sync_registers_a_source_and_remove_deletes_its_items(project):
    project.run_cli("sync", project.write(*make_fixes(2)))
    assert (project.fetch_scalar("SELECT count() FROM work_items"), project.count_statuses()) == (2, {})
    assert "records.jsonl  synced" in project.run_cli("sources").stdout
    project.run_cli("sources", "remove", "records.jsonl")
    assert project.fetch_scalar("SELECT count() FROM work_items") == 0


def test_exec_keeps_the_stores_running_and_returns_the_exit_status(tmp_path):
    script = "import os, psycopg; psycopg.connect(os.environ['MATERIALIZE_POSTGRES_URL'])\n"
    script += "print(os.environ['DAGSTER_HOME']); exit(7)"
    result = Project(tmp_path).run_cli("exec", sys.executable, "-c", script, status=7)
    assert (tmp_path / result.stdout.strip() / "dagster.yaml").exists()


def test_closed_output_pipe_prints_no_error(project):
    project.stores.settings.ensure_directory("clickhouse")  # A new home is announced.
    with project.start_cli("sql", "SELECT number FROM numbers(1000000)", "--format=csv") as process:
        subprocess.run(["head", "-1"], stdin=process.stdout, capture_output=True, check=True)
        process.stdout.close()
        assert process.stderr.read() == ""


def test_slow_reader_of_sql_does_not_block_other_commands(project):
    with project.start_cli("sql", "SELECT number FROM numbers(1000000)", "--format=csv") as process:
        process.stdout.readline()
        assert project.fetch_scalar("SELECT 1") == 1
        assert len(process.stdout.readlines()) == 1_000_000
