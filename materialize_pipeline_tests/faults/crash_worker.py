"""Runs the pipeline in a child process, which can send itself SIGKILL at a boundary between two writes."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.errors import find_expected_error
from materialize_pipeline.orchestration.instance.event_log import PipelineEventLog
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.postgres.checkpoints import Checkpoints
from materialize_pipeline.warehouse import client
from materialize_pipeline.warehouse.answers import read_best_answers
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.membership import drop_generation, write_generation
from materialize_pipeline.warehouse.state import GraphMarker, MembershipMarker, Registration

CONCURRENCY = 2
EXPECTED_ERROR_EXIT_CODE = 2


class Boundary(NamedTuple):
    function: Callable
    matches_arguments: Callable = lambda *_: True
    """Takes the positional parameters of a call to `function`, and selects the calls that are this boundary."""


class CrashPoint(NamedTuple):
    boundary_name: str
    side: Literal["before", "after"]


def _match_insert(table_name):
    return Boundary(Warehouse._insert, lambda _, table, *__: table == table_name)


def _match_statement(prefix):
    return Boundary(Warehouse.execute, lambda _, statement: statement.startswith(prefix))


def _match_marker(marker_type):
    """A marker with default values only invalidates the previous one, and is not matched."""
    return Boundary(marker_type.write, lambda marker, _: isinstance(marker, marker_type) and marker != marker_type())


BOUNDARIES = {
    "items staged": _match_insert("items_stage"),
    "items published": _match_statement("ALTER TABLE items ATTACH"),
    "cursor": _match_insert("syncs"),
    "units staged": _match_insert("units_stage"),
    "units published": _match_statement("ALTER TABLE units ATTACH"),
    "graph marker": _match_marker(GraphMarker),
    "keys registered": Boundary(PipelineEventLog.add_dynamic_partitions),
    "registration marker": _match_marker(Registration),
    "checkpoints claimed": Boundary(Checkpoints.claim),
    "hashes read": Boundary(read_best_answers),
    "answers written": _match_insert("answers"),
    "checkpoints completed": Boundary(Checkpoints.finish, lambda _, reasons_by_key: bool(reasons_by_key)),
    "membership projected": Boundary(write_generation),
    "membership marker": _match_marker(MembershipMarker),
    "generation dropped": Boundary(drop_generation),
    "keys retired": Boundary(PipelineEventLog.retire_partitions),
}

# The fork server imports the slow modules once, so a worker starts in a fraction of the time.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "pyarrow", "openai", "materialize_pipeline.orchestration.storage"])


def start_worker(project, source, *, sync_only=False, crash_point=None):
    """Return the started process."""
    process = _CONTEXT.Process(
        target=_run_pipeline, args=(project.directory, dict(project.environment), source, sync_only, crash_point)
    )
    process.start()
    return process


def _run_pipeline(directory, environment, source, sync_only, crash_point):
    gc.freeze()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    client.INSERT_BYTES = 6000  # Makes small inputs use the staging tables, as large ones do.
    if crash_point:
        _install_crash_point(crash_point)
    pipeline = Pipeline(model="m", concurrency=CONCURRENCY)
    try:
        pipeline.sync([source]) if sync_only else pipeline.run([source])
    except Exception as error:
        if find_expected_error(error) is None:
            raise
        raise SystemExit(EXPECTED_ERROR_EXIT_CODE) from None
    finally:
        release_engine()


def _install_crash_point(crash_point):
    """Monitor the function's code object, which covers every caller, however it imported the function."""
    boundary = BOUNDARIES[crash_point.boundary_name]

    def kill_if_matching(code, *_):
        local_variables = sys._getframe(1).f_locals
        if boundary.matches_arguments(*(local_variables[name] for name in code.co_varnames[: code.co_argcount])):
            os.kill(os.getpid(), signal.SIGKILL)

    monitoring, tool_id = sys.monitoring, sys.monitoring.DEBUGGER_ID
    event = monitoring.events.PY_START if crash_point.side == "before" else monitoring.events.PY_RETURN
    monitoring.use_tool_id(tool_id, "crash_worker")
    monitoring.register_callback(tool_id, event, kill_if_matching)
    monitoring.set_local_events(tool_id, boundary.function.__code__, event)
