"""The documented Celery set-up, with a real Redis, two workers and both stores on servers."""

import importlib.util
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from materialize_pipeline_tests.support.daemon import count_members, get_partition_statuses
from materialize_pipeline_tests.support.deployment import (
    find_free_port,
    kill_processes,
    list_process_tree,
    run_deployment,
    run_process,
)
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import COMMAND, Project
from materialize_pipeline_tests.support.records import make_fixes
from materialize_pipeline_tests.support.requirements import require

pytestmark = pytest.mark.slow

INSTANCE_CONFIG_PATH = Path(__file__).parents[2] / "docs" / "celery.dagster.yaml"
WORKER_COMMAND = "exec celery -A dagster_celery.app worker --queues dagster --concurrency 1 --disable-prefetch"
REDIS_PASSWORD = "redis-secret-5522"
CONCURRENCY = 4


def start_redis(stack, project):
    port = find_free_port()
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--requirepass", REDIS_PASSWORD, "--save", ""]
    stack.enter_context(run_process(argv, project, "redis.log"))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening, interval=0.5)
    return f"redis://:{REDIS_PASSWORD}@127.0.0.1:{port}/0"


def start_worker(stack, project, directory):
    """Start a worker with its own working directory and home, as on another machine."""
    directory.mkdir()
    shutil.copy(project.directory / "materialize.toml", directory)
    worker_project = Project(directory, **project.variables | {"MATERIALIZE_HOME": str(directory / "home")})
    argv = [*COMMAND, *WORKER_COMMAND.split(), "--hostname", f"{directory.name}@test"]
    return stack.enter_context(run_process(argv, worker_project, "worker.log"))


def is_connected_to_llm(worker, llm):
    connections = [connection for process in list_process_tree(worker) for connection in process.net_connections("tcp")]
    return any(connection.raddr and connection.raddr.port == urlsplit(llm.url).port for connection in connections)


def test_two_workers_share_the_concurrency_limit_and_one_finishes_when_the_other_is_killed(
    new_project, configured_llm, tmp_path
):
    require(shutil.which("redis-server"), "needs `redis-server` on PATH")
    require(importlib.util.find_spec("dagster_celery"), "needs the `celery` extra")
    project = new_project(over_http=True)
    project.configure(f"concurrency = {CONCURRENCY}\n[dagster]\nchunk_size = 600\ninstance = '{INSTANCE_CONFIG_PATH}'")
    postgres_url = project.variables["MATERIALIZE_POSTGRES_URL"]  # The embedded server accepts any password.
    project.variables["MATERIALIZE_POSTGRES_URL"] = postgres_url.replace(
        "materialize@/", "materialize:pg-secret-8810@/"
    )
    configured_llm.latency = 1.5  # Keeps the first chunk running until the second worker has started.
    with ExitStack() as stack:
        broker_url = start_redis(stack, project)
        project.variables |= {"CELERY_BROKER_URL": broker_url, "CELERY_RESULT_BACKEND": broker_url}
        workers = [start_worker(stack, project, tmp_path / name) for name in ("first", "second")]
        project.run_cli("sync", project.write(*make_fixes(1200)))
        dagster = stack.enter_context(run_deployment(project))

        wait_until(lambda: all(is_connected_to_llm(worker, configured_llm) for worker in workers), interval=0.5)
        previous_request_count = configured_llm.billed_request_count
        wait_until(lambda: configured_llm.billed_request_count > previous_request_count + 2 * CONCURRENCY)
        assert configured_llm.peak_concurrency == CONCURRENCY
        kill_processes(list_process_tree(workers[0]))
        wait_until(lambda: any(run["status"] == "FAILURE" for run in dagster.list_runs()), interval=0.5)
        configured_llm.latency = 0
        dagster.wait_until_idle()

        visible_text = str(dagster.execute_query("{ instance { info } }")) + dagster.log_path.read_text()
        assert "CeleryRunLauncher" in visible_text
        assert [run["status"] for run in dagster.list_runs()].count("FAILURE") == 1

    assert (count_members(project), len(configured_llm.counts_by_evidence)) == (1200, 1200)
    assert configured_llm.billed_unit_count <= 1200 + 6 * CONCURRENCY, "only requests in flight are repeated"
    with project.open_instance() as instance:
        assert get_partition_statuses(instance) == ["materialized"] * 1200
        runs = instance.get_runs()
        assert all("dagster-celery/task_id" in run.tags for run in runs if run.job_name != "sync")
        visible_text += str([(run, instance.all_logs(run.run_id)) for run in runs])
    secrets = {"sk-test", *(urlsplit(url).password for url in project.variables.values())} - {None, ""}
    assert [secret for secret in secrets if secret in visible_text] == []
