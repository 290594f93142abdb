"""Queries the instance's unfinished runs and backfills, and fails the runs whose process has died."""

import time

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from msgspec import Struct

from materialize_pipeline.orchestration.instance.event_log import get_event_log
from materialize_pipeline.orchestration.instance.schema import SCHEMA
from materialize_pipeline.postgres.activity import IS_COMMAND_RUNNING, USER_SETTINGS_VERSION
from materialize_pipeline.stores import Stores

START_TIMEOUT_SECONDS = 60
INTERRUPTED_TAG = ".materialize/interrupted"
"""Its value is the id of the interrupted run, because a re-execution inherits the tag."""

_UNFINISHED_RUN_STATUSES = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
_ACTIVE_BACKFILL_STATUSES = [BulkActionStatus.REQUESTED, BulkActionStatus.CANCELING, BulkActionStatus.FAILING]


class Activity(Struct, frozen=True):
    has_command: bool
    has_runs: bool
    digest: str
    """Covers runs, backfills and user settings. Every write to ClickHouse changes one of these."""


def read_activity(stores: Stores) -> Activity:
    """Read the activity in one Postgres statement, without opening the instance or ClickHouse."""
    statuses = [status.value for status in _UNFINISHED_RUN_STATUSES]
    with stores.connect() as connection:
        [row] = connection.execute(t"""SELECT
            {IS_COMMAND_RUNNING:q},
            EXISTS (SELECT FROM {SCHEMA:i}.runs WHERE status = ANY({statuses})),
            md5(concat(
                (SELECT string_agg(id || status, '' ORDER BY id) FROM {SCHEMA:i}.runs),
                (SELECT string_agg(id || status, '' ORDER BY id) FROM {SCHEMA:i}.bulk_actions),
                {USER_SETTINGS_VERSION:q}))""")
    return Activity(*row)


def list_live_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Return the unfinished runs, after failing each whose process died or did not start in time."""
    if not (records := instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED_RUN_STATUSES))):
        return []
    locked_run_ids = get_event_log(instance).list_locked_run_ids([record.dagster_run.run_id for record in records])
    live_runs = []
    for record in records:
        run, age_seconds = record.dagster_run, time.time() - record.create_timestamp.timestamp()
        has_died = record.start_time is not None and run.run_id not in locked_run_ids
        has_timed_out = run.status is dg.DagsterRunStatus.NOT_STARTED and age_seconds > START_TIMEOUT_SECONDS
        if not (has_died or has_timed_out):
            live_runs.append(run)
        # Read the run again: it may have finished and released its lock since the first query.
        elif (current_run := instance.get_run_by_id(run.run_id)) and not current_run.is_finished:
            mark_interrupted(instance, run.run_id)
            instance.report_run_failed(current_run, "The run's process has exited. The next run resumes its work.")
    return live_runs


def mark_interrupted(instance: dg.DagsterInstance, run_id: str) -> None:
    """Record that an unfinished run is about to fail only because its process stops."""
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        instance.add_run_tags(run_id, {INTERRUPTED_TAG: run_id})


def has_active_backfill(instance: dg.DagsterInstance) -> bool:
    return bool(instance.get_backfills(BulkActionsFilter(statuses=_ACTIVE_BACKFILL_STATUSES), limit=1))


def is_chunk_run(run: dg.DagsterRun) -> bool:
    return "dagster/asset_partition_range_start" in run.tags or "dagster/partition" in run.tags


def get_logical_run_id(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """Return the id that all runs of a backfill share, as do a run and its re-executions."""
    root_run = (run.root_run_id and instance.get_run_by_id(run.root_run_id)) or run
    return root_run.tags.get("dagster/root_backfill_id") or root_run.tags.get("dagster/backfill") or root_run.run_id
