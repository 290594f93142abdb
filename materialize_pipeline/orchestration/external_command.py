"""Runs a user's command, such as `dagster` or `celery`, on the home's stores and Dagster instance."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from materialize_pipeline.orchestration.home import build_child_environment
from materialize_pipeline.orchestration.processes import run_foreground_process
from materialize_pipeline.settings import Settings
from materialize_pipeline.stores import Stores


def run_external_command(settings: Settings, argv: Sequence[str]) -> int:
    """Return the command's exit status. It runs as a child, because this process keeps the embedded Postgres up."""
    variables = build_child_environment(settings, Stores(settings).postgres_url)
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), variables.get("PATH", os.defpath)])
    variables.setdefault("PYTHONWARNINGS", "ignore:Function `asset_materialize_command` is superseded")
    return run_foreground_process(argv, variables, settings.environment.working_directory)
