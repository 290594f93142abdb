"""Dagster's daemons, with the sensor, backfill and queue loops woken by changes instead of at fixed intervals."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dagster as dg
from dagster._core.workspace.context import IWorkspaceProcessContext
from dagster._daemon.controller import DagsterDaemonController, create_daemon_of_type
from dagster._daemon.daemon import BackfillDaemon, DaemonIterator, DagsterDaemon, SensorDaemon, SpanMarker
from dagster._daemon.run_coordinator.queued_run_coordinator_daemon import QueuedRunCoordinatorDaemon

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.orchestration.instance.errors import translate_storage_errors
from materialize_pipeline.orchestration.instance.event_log import get_event_log

POLL_SECONDS = 0.25
MIN_IDLE_SECONDS = 10
"""The shortest interval while nothing changes. It bounds how late the sensor sees an edit of the settings."""
ACTIVE_SECONDS = 3
"""How long after a change the loops iterate without their interval. It exceeds the sensor's minimum interval."""

_READ_VERSION = """SELECT count(*), max(update_timestamp),
    (SELECT md5(string_agg(id || status, '' ORDER BY id)) FROM bulk_actions) FROM runs"""


class ChangeMonitor:
    """Tracks when a run or a backfill last changed its status."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._event_log = get_event_log(instance)
        self._version: object = None
        self._changed_at = time.monotonic()

    def poll(self) -> None:
        with suppress(PipelineError), translate_storage_errors():  # The daemons report an unreachable Postgres.
            if (version := self._event_log.execute(_READ_VERSION)) != self._version:
                self._version, self._changed_at = version, time.monotonic()

    def has_recent_change(self) -> bool:
        return time.monotonic() - self._changed_at < ACTIVE_SECONDS


class _WakeUpEvent(threading.Event):
    """Wraps the shutdown event on which a loop sleeps between iterations. A recent change ends the wait early."""

    def __init__(self, shutdown_event: threading.Event, monitor: ChangeMonitor) -> None:
        super().__init__()
        self._shutdown_event, self._monitor = shutdown_event, monitor

    def wait(self, timeout: float | None = None) -> bool:
        deadline = time.monotonic() + max(timeout or 0, MIN_IDLE_SECONDS)
        while not self._shutdown_event.wait(POLL_SECONDS):
            if self._monitor.has_recent_change() or time.monotonic() >= deadline:
                return False
        return True


class _SensorDaemon(SensorDaemon):
    monitor: ChangeMonitor

    def core_loop(self, context: IWorkspaceProcessContext[Any], shutdown_event: threading.Event) -> DaemonIterator:
        return super().core_loop(context, _WakeUpEvent(shutdown_event, self.monitor))


class _BackfillDaemon(BackfillDaemon):
    monitor: ChangeMonitor

    def core_loop(self, context: IWorkspaceProcessContext[Any], shutdown_event: threading.Event) -> DaemonIterator:
        return super().core_loop(context, _WakeUpEvent(shutdown_event, self.monitor))


class _QueueDaemon(QueuedRunCoordinatorDaemon):
    monitor: ChangeMonitor

    def core_loop(self, context: IWorkspaceProcessContext[Any], shutdown_event: threading.Event) -> DaemonIterator:
        """With an interval of 0, the inherited loop never sleeps, so wait after each of its iterations."""
        wake_up_event = _WakeUpEvent(shutdown_event, self.monitor)
        for event in super().core_loop(context, shutdown_event):
            yield event
            if event is SpanMarker.END_SPAN:
                wake_up_event.wait()


@contextmanager
def run_daemons(context: IWorkspaceProcessContext[Any], monitor: ChangeMonitor) -> Iterator[DagsterDaemonController]:
    """Run each daemon that the instance requires in a thread. The caller polls `monitor`."""
    instance = context.instance
    sensor_daemon = _SensorDaemon(instance.get_sensor_settings())
    backfill_daemon = _BackfillDaemon(instance.get_backfill_settings())
    sensor_daemon.monitor = backfill_daemon.monitor = monitor
    daemons: list[DagsterDaemon[Any]] = [sensor_daemon, backfill_daemon]
    if QueuedRunCoordinatorDaemon.daemon_type() in instance.get_required_daemon_types():
        queue_daemon = _QueueDaemon(interval_seconds=0)
        queue_daemon.monitor = monitor
        daemons.append(queue_daemon)
    other_types = set(instance.get_required_daemon_types()) - {daemon.daemon_type() for daemon in daemons}
    daemons += [create_daemon_of_type(daemon_type, instance) for daemon_type in other_types]
    with ExitStack() as stack:
        yield stack.enter_context(DagsterDaemonController(context, list(map(stack.enter_context, daemons))))
