"""Runs Dagster's real webserver and daemon, and tracks the processes that they start."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import psutil

from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import COMMAND

STOP_TIMEOUT_SECONDS = 45
FINISHED_STATUSES = {"COMPLETED_SUCCESS", "COMPLETED_FAILED", "FAILED", "CANCELED", "SUCCESS", "FAILURE"}

_LAUNCH_BACKFILL = """mutation ($parameters: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $parameters) {
    ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
_REEXECUTE_BACKFILL = """mutation ($id: String!) {
    reexecutePartitionBackfill(reexecutionParams: {parentRunId: $id, strategy: ALL_STEPS}) {
    ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
_GET_BACKFILL = """query ($id: String!) {
    partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"""
_REEXECUTE_RUN = """mutation ($id: String!) {
    launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: FROM_FAILURE}) {
    ... on LaunchRunSuccess { run { id } } ... on PythonError { message } } }"""
_LIST_FAILED_KEYS = """{ assetNodeOrError(assetKey: {path: ["work_unit_investments"]}) { ... on AssetNode {
    assetPartitionStatuses { ... on DefaultPartitionStatuses { failedPartitions } } } } }"""
_TERMINATE_RUN = """mutation ($id: String!) {
    terminateRun(runId: $id) { __typename ... on TerminateRunFailure { message } ... on PythonError { message } } }"""
_LIST_RUNS = "{ runsOrError { ... on Runs { results { id jobName status } } } }"
_GET_SENSOR = """{ sensorOrError(sensorSelector: {
    repositoryLocationName: "materialize_pipeline", repositoryName: "__repository__", sensorName: "after_sync"}) {
    ... on Sensor { sensorState { ticks(limit: 2) { timestamp skipReason } } } } }"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def list_process_tree(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def run_process(argv, project, log_name):
    """Yield a process in the project's directory. It and its descendants are stopped when the context exits."""
    with (project.directory / log_name).open("w") as log_file:
        options = {"cwd": project.directory, "env": project.environment, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen([*map(str, argv)], stdout=log_file, stderr=log_file, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            process_tree = list_process_tree(process)
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_SECONDS)
            kill_processes(process_tree)
            process.wait()


@contextmanager
def run_deployment(project, argv=(*COMMAND, "dev")):
    port = find_free_port()
    with run_process([*argv, "--port", port], project, "dev.log") as process:
        yield Deployment(process, port, project.directory / "dev.log")


class Deployment:
    """A client of the webserver's GraphQL API, which the UI also uses."""

    def __init__(self, process, port, log_path):
        self.process, self.port, self.log_path, self.url = process, port, log_path, f"http://127.0.0.1:{port}"
        self._client = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)
        wait_until(self._is_serving, interval=0.5)

    def execute_query(self, query, **variables):
        """Return the value of the query's only top-level field."""
        response = self._client.post("/graphql", json={"query": query, "variables": variables}).json()
        assert "errors" not in response, response
        [result] = response["data"].values()
        assert "message" not in result, result
        return result

    def list_runs(self):
        """Return all runs, oldest first."""
        return self.execute_query(_LIST_RUNS)["results"][::-1]

    def list_failed_keys(self):
        return self.execute_query(_LIST_FAILED_KEYS)["assetPartitionStatuses"]["failedPartitions"]

    def list_job_names(self):
        return [run["jobName"] for run in self.list_runs()]

    def wait_until_idle(self, skip_reason="All is current."):
        """Wait for a sensor tick that starts after this call and is skipped with `skip_reason`."""
        started_at = time.time()

        def has_skipped_tick():
            self._assert_running()
            ticks = self.execute_query(_GET_SENSOR)["sensorState"]["ticks"]
            return any(tick["timestamp"] > started_at and skip_reason in (tick["skipReason"] or "") for tick in ticks)

        wait_until(has_skipped_tick, interval=0.5)

    def launch_backfill(self, assets=("work_unit_investments",), **config):
        """Launch a backfill of all partitions, and return its id."""
        parameters = {
            "assetSelection": [{"path": [asset]} for asset in assets],
            "runConfigData": {"ops": {"work_unit_investments": {"config": config}}},
            "allPartitions": True,
        }
        return self.execute_query(_LAUNCH_BACKFILL, parameters=parameters)["backfillId"]

    def reexecute_backfill(self, backfill_id):
        """Return the id of the new backfill."""
        return self.execute_query(_REEXECUTE_BACKFILL, id=backfill_id)["backfillId"]

    def wait_for_backfill(self, backfill_id):
        """Wait for the backfill to finish, and return its status."""
        return _wait_for_final_status(lambda: {self.execute_query(_GET_BACKFILL, id=backfill_id)["status"]})

    def reexecute_run(self, run_id):
        """Re-execute the run from its failure, and return the new run's final status."""
        new_run_id = self.execute_query(_REEXECUTE_RUN, id=run_id)["run"]["id"]
        return _wait_for_final_status(lambda: {run["status"] for run in self.list_runs() if run["id"] == new_run_id})

    def terminate_run(self, run_id):
        """Terminate the run as the UI's button does, and return its final status."""
        self.execute_query(_TERMINATE_RUN, id=run_id)
        return _wait_for_final_status(lambda: {run["status"] for run in self.list_runs() if run["id"] == run_id})

    def _assert_running(self):
        assert self.process.poll() is None, self.log_path.read_text()

    def _is_serving(self):
        self._assert_running()
        with suppress(httpx2.ConnectError):
            return self.execute_query(_GET_SENSOR)


def _wait_for_final_status(fetch_statuses):
    return wait_until(lambda: fetch_statuses() & FINISHED_STATUSES, interval=0.5).pop()
