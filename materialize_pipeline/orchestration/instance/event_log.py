"""Dagster's event log, extended with the bulk statements that a run over thousands of partitions needs.

It depends on Dagster's internals, so Dagster's minor version is pinned and a test counts the statements.
"""

import json
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Final

import dagster as dg
import sqlalchemy as sa
from dagster._core.definitions.partitions.subset import PartitionsSubset
from dagster._core.event_api import EventRecordsResult
from dagster._core.events import AssetMaterializationPlannedData
from dagster_postgres import PostgresEventLogStorage
from psycopg import sql

from materialize_pipeline.postgres.connection import Connection, connect
from materialize_pipeline.postgres.errors import translate_postgres_errors
from materialize_pipeline.postgres.locks import LockKind, acquire_lock, build_held_keys_query, release_lock

_PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
_FAILED: Final = dg.DagsterEventType.ASSET_FAILED_TO_MATERIALIZE
_RUN_END_TYPES = {dg.DagsterEventType.RUN_SUCCESS, dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_CANCELED}

_KEY_PLACEHOLDER, _TEXT_PLACEHOLDER = "<<key>>", "<<text>>"

# The key is substituted first, so that users' text is never searched for a placeholder.
_INSERT_EVENTS = f"""
    INSERT INTO event_logs (run_id, dagster_event_type, timestamp, step_key, asset_key, partition, event)
    SELECT :run_id, :dagster_event_type, :timestamp, :step_key, :asset_key, key, replace(
        replace(:event, '"{_KEY_PLACEHOLDER}"', CAST(to_json(key) AS text)),
        '"{_TEXT_PLACEHOLDER}"', CAST(to_json(value) AS text))
    FROM json_each_text(CAST(:texts_by_key AS json))"""

_DELETE_UNATTEMPTED_PLANS = """
    DELETE FROM event_logs WHERE id IN (
        SELECT min(id) FROM event_logs WHERE run_id = :run_id AND partition IS NOT NULL
        GROUP BY asset_key, partition HAVING bool_and(dagster_event_type = :planned))"""


class PipelineEventLog(PostgresEventLogStorage):
    def __init__(self, sqlalchemy_url: str, postgres_url: str) -> None:
        super().__init__(sqlalchemy_url, should_autocreate_tables=False)
        self._libpq_url = postgres_url
        self._exit_stack = ExitStack()
        self._lock_connection: Connection | None = None
        self._finished_run_ids: list[str] = []

    @property
    def supports_partition_subset_in_asset_materialization_planned_events(self) -> bool:
        """Make Dagster emit one planned event for a range. `store_event` expands it into one row for each key."""
        return True

    def store_event(self, event: dg.EventLogEntry) -> None:
        if event.dagster_event_type is dg.DagsterEventType.RUN_START:
            self._acquire_run_lock(event.run_id)
        elif event.dagster_event_type in _RUN_END_TYPES and self._lock_connection:
            self._finished_run_ids.append(event.run_id)
        if event.dagster_event_type is dg.DagsterEventType.RUN_FAILURE:
            # Dagster would show every planned partition as failed. Only those with a failure of their own are.
            self.execute(_DELETE_UNATTEMPTED_PLANS, run_id=event.run_id, planned=_PLANNED.value)
        if event.dagster_event and (subset := _get_planned_subset(event.dagster_event)) is not None:
            texts_by_key = dict.fromkeys(subset.get_partition_keys(), "")
            self.store_partition_events(texts_by_key, partial(_build_planned_event, event))
        else:
            super().store_event(event)

    def store_partition_events(
        self, texts_by_key: Mapping[str, str], build_event: Callable[[str, str], dg.EventLogEntry]
    ) -> None:
        """Store `build_event(key, text)` for each partition key.

        Building and serializing an event is most of its cost, so Postgres substitutes each key and text into one
        template. The last event goes through Dagster's `store_event`, which also updates the asset's row.
        """
        if not texts_by_key:
            return
        bulk_texts = dict(texts_by_key)
        last_key, last_text = bulk_texts.popitem()
        if bulk_texts:
            template_row = self._event_to_row(build_event(_KEY_PLACEHOLDER, _TEXT_PLACEHOLDER))
            self.execute(_INSERT_EVENTS, **template_row, texts_by_key=json.dumps(bulk_texts))
        super().store_event(build_event(last_key, last_text))

    def fetch_failed_materializations(
        self,
        records_filter: dg.AssetKey | dg.AssetRecordsFilter,
        limit: int,
        cursor: str | None = None,
        ascending: bool = False,
    ) -> EventRecordsResult:
        """The UI shows these events on a partition's page, but Dagster's SQL storage never returns any."""
        if isinstance(records_filter, dg.AssetKey):
            records_filter = dg.AssetRecordsFilter(records_filter)
        events_filter = records_filter.to_event_records_filter(_FAILED, cursor, ascending)
        result: EventRecordsResult = self._get_event_records_result(events_filter, limit, cursor, ascending)
        return result

    def add_dynamic_partitions(self, partitions_def_name: str, partition_keys: Sequence[str]) -> None:
        statement = """INSERT INTO dynamic_partitions (partitions_def_name, partition)
            SELECT :name, key FROM unnest(CAST(:keys AS text[])) AS key ON CONFLICT DO NOTHING"""
        self.execute(statement, name=partitions_def_name, keys=list(partition_keys))

    def retire_partitions(self, partitions_def_name: str, asset: dg.AssetKey, keys: Collection[str]) -> None:
        """Delete `keys`, and their events for `asset`."""
        statement = """
            WITH events AS (DELETE FROM event_logs WHERE asset_key = :asset AND partition = ANY(:keys))
            DELETE FROM dynamic_partitions WHERE partitions_def_name = :name AND partition = ANY(:keys)"""
        self.execute(statement, name=partitions_def_name, asset=asset.to_string(), keys=list(keys))

    def delete_planned_events(self, run_id: str, keys: Collection[str]) -> None:
        """Remove `keys` from the run's plan, so that they keep their status."""
        statement = """DELETE FROM event_logs
            WHERE run_id = :run_id AND dagster_event_type = :planned AND partition = ANY(:keys)"""
        self.execute(statement, run_id=run_id, planned=_PLANNED.value, keys=list(keys))

    def list_locked_run_ids(self, run_ids: Collection[str]) -> set[str]:
        """Return those of `run_ids` that have started in a process that is still alive."""
        held_keys = {key for (key,) in self.execute(sql.as_string(build_held_keys_query(LockKind.RUN)))}
        return {run_id for run_id in run_ids if _compute_lock_key(run_id) in held_keys}

    def execute(self, statement: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        with self.index_connection() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else []

    def dispose(self) -> None:
        self._exit_stack.close()
        super().dispose()

    def _acquire_run_lock(self, run_id: str) -> None:
        """Hold a lock while this process is alive, so that other processes can tell a killed run from a slow one.

        Dagster updates a run's status after its last event, so its lock is released only when the next run starts.
        """
        if self._lock_connection is None or self._lock_connection.closed:
            self._lock_connection = self._exit_stack.enter_context(connect(self._libpq_url))
        with translate_postgres_errors():
            while self._finished_run_ids:
                lock_key = _compute_lock_key(self._finished_run_ids.pop())
                release_lock(self._lock_connection, LockKind.RUN, lock_key, shared=True)
            acquire_lock(self._lock_connection, LockKind.RUN, _compute_lock_key(run_id), shared=True)


def get_event_log(instance: dg.DagsterInstance) -> PipelineEventLog:
    event_log = instance.event_log_storage
    if not isinstance(event_log, PipelineEventLog):
        raise dg.Failure(
            "This Dagster instance does not use the pipeline's storage. Start it through `materialize-pipeline dev` "
            "or `materialize-pipeline exec`, or copy the `storage` block of the project's dagster.yaml."
        )
    return event_log


def _compute_lock_key(run_id: str) -> int:
    return zlib.crc32(run_id.encode()) >> 1


def _get_planned_subset(event: dg.DagsterEvent) -> PartitionsSubset[str] | None:
    return event.asset_materialization_planned_data.partitions_subset if event.event_type is _PLANNED else None


def _build_planned_event(range_entry: dg.EventLogEntry, key: str, _: str) -> dg.EventLogEntry:
    event = range_entry.get_dagster_event()
    event_data = AssetMaterializationPlannedData(event.asset_materialization_planned_data.asset_key, partition=key)
    return range_entry._replace(dagster_event=event._replace(event_specific_data=event_data))
