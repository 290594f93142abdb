"""The process behind `dev`: the webserver, the daemons and the code server, which share one import of Dagster."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._utils.log import configure_loggers
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.types import ASGIApp

from materialize_pipeline.orchestration.host_check import HostCheckMiddleware
from materialize_pipeline.orchestration.instance.code_server import run_code_server
from materialize_pipeline.orchestration.instance.daemons import POLL_SECONDS, ChangeMonitor, run_daemons
from materialize_pipeline.orchestration.instance.resumption import resume_backfills
from materialize_pipeline.orchestration.processes import record_stop_signals

REQUEST_TIMEOUT_SECONDS = 2
"""How long requests in flight can delay a stop."""


def run_services() -> None:
    """Serve until a stop signal arrives or the parent exits. The arguments are `HOST PORT [ALLOWED_HOST...]`."""
    host, port, *allowed_hosts = sys.argv[1:]
    stop_signals, parent_pid = record_stop_signals(), os.getppid()
    configure_loggers(log_level="WARNING")
    with (
        dg.DagsterInstance.get() as instance,
        run_code_server(instance) as target,
        WorkspaceProcessContext(instance, target, version=dg.__version__) as context,
    ):
        resume_backfills(context)
        app = HostCheckMiddleware(create_app_from_workspace_process_context(context), allowed_hosts)
        monitor = ChangeMonitor(instance)
        with _run_webserver(app, host, int(port)) as webserver_thread, run_daemons(context, monitor) as controller:
            while not stop_signals and os.getppid() == parent_pid and webserver_thread.is_alive():
                controller.check_daemon_threads()
                monitor.poll()
                time.sleep(POLL_SECONDS)


@contextmanager
def _run_webserver(app: ASGIApp, host: str, port: int) -> Iterator[threading.Thread]:
    config = uvicorn.Config(app, host, port, log_level="warning", timeout_graceful_shutdown=REQUEST_TIMEOUT_SECONDS)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, name="webserver")
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join()
