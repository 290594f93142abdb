"""Starts and supervises the process that runs Dagster's webserver and daemons on the home's instance."""

import os
import socket
import sys
from collections.abc import Callable

from materialize_pipeline.embedded.file_locks import acquire_lock, is_locked
from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.orchestration.defs import build_defs
from materialize_pipeline.orchestration.home import build_child_environment, prepare_dagster_home
from materialize_pipeline.orchestration.processes import run_process_group
from materialize_pipeline.settings import Settings
from materialize_pipeline.stores import Stores

HOST = "127.0.0.1"

_ENTRY_POINT = "from materialize_pipeline.orchestration.instance.services import run_services; run_services()"


def run_dev_server(settings: Settings, port: int, on_start: Callable[[str], None]) -> None:
    """Serve until this process receives a stop signal. `on_start` is called with the UI's URL."""
    build_defs(settings)  # Reports an invalid setting in one line, instead of a stack trace in the UI.
    dagster_home = prepare_dagster_home(settings)
    lock_path = dagster_home / "dev.lock"
    if is_locked(lock_path):
        raise InputError(f"`dev` is already running for {settings.ensure_home()}. Use that process, or stop it first.")
    _require_free_port(port)
    with acquire_lock(lock_path):
        argv = [sys.executable, "-c", _ENTRY_POINT, HOST, str(port), *settings.dagster.allowed_hosts]
        # PYTHONSAFEPATH keeps Python from importing from `dagster_home`, which may contain the user's files.
        variables = build_child_environment(settings, Stores(settings).postgres_url) | {"PYTHONSAFEPATH": "1"}
        on_start(f"http://{HOST}:{port}")
        # The user's working directory is often the analyzed repository: Dagster would import its code and its .env.
        if not run_process_group(argv, variables, dagster_home):
            raise PipelineError("Dagster exited unexpectedly. See its output above.")


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot use port {port}: {cause}. Name another with --port.") from None
