"""Dagster's code server, in this process. It evaluates the sensor and the schedule, and starts each run's process."""

import logging
import multiprocessing
import multiprocessing.forkserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.utils import FuturesAwareThreadPoolExecutor
from dagster._core.workspace.load_target import GrpcServerTarget
from dagster._grpc.server import DagsterApiServer, DagsterGrpcServer

from materialize_pipeline.orchestration.home import CODE_LOCATION
from materialize_pipeline.orchestration.instance.runs import mark_interrupted

THREAD_COUNT = 16


class _ForkingApiServer(DagsterApiServer):
    def use_fork_server(self) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([f"{__package__}.preload"])
        multiprocessing.forkserver.ensure_running()
        self._mp_ctx = context  # type: ignore[assignment]

    def interrupt_runs(self, instance: dg.DagsterInstance) -> None:
        """Interrupt the runs that this server started, and wait for their processes to exit."""
        with self._execution_lock:
            for run_id, termination_event in self._termination_events.items():
                mark_interrupted(instance, run_id)
                if self._executions[run_id][0].is_alive():
                    termination_event.set()
            for process, _ in self._executions.values():
                process.join()


@contextmanager
def run_code_server(instance: dg.DagsterInstance) -> Iterator[GrpcServerTarget]:
    """Serve the definitions on a socket in a private directory. Runs are interrupted when the context exits."""
    termination_event, logger = threading.Event(), logging.getLogger("dagster.code_server")
    executor = FuturesAwareThreadPoolExecutor(THREAD_COUNT)
    origin = LoadableTargetOrigin(
        executable_path=sys.executable,
        module_name=f"{CODE_LOCATION}.definitions",
        working_directory=instance.root_directory,
    )
    api_server = _ForkingApiServer(
        termination_event, logger, executor, origin, instance_ref=instance.get_ref(), location_name=CODE_LOCATION
    )
    api_server.use_fork_server()
    with TemporaryDirectory() as directory:
        socket_path = str(Path(directory, "grpc"))
        server = DagsterGrpcServer(termination_event, api_server, logger, executor, socket=socket_path)
        server.server.start()
        try:
            yield GrpcServerTarget(host="localhost", port=None, socket=socket_path, location_name=CODE_LOCATION)
        finally:
            server.server.stop(grace=None)
            api_server.interrupt_runs(instance)
            termination_event.set()
            api_server.cleanup()
