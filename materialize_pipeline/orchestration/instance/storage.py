"""Dagster's run, event and schedule storage, with pooled connections to the pipeline's Postgres."""

from collections.abc import Mapping
from typing import Any, Self

import dagster as dg
import sqlalchemy as sa
from dagster._core.execution.backfill import PartitionBackfill
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.storage.legacy_storage import CompositeStorage
from dagster._serdes import ConfigurableClassData
from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage, PostgresScheduleStorage

from materialize_pipeline.embedded.postgres import get_postgres_url
from materialize_pipeline.errors import InputError
from materialize_pipeline.orchestration.config import validate_backfill_config
from materialize_pipeline.orchestration.home import CODE_LOCATION
from materialize_pipeline.orchestration.instance.event_log import PipelineEventLog
from materialize_pipeline.orchestration.instance.schema import build_sqlalchemy_url, migrate_dagster_schema
from materialize_pipeline.settings import load_settings

_POOL_OPTIONS = {"statement_timeout": 0, "pool_recycle": 3600, "max_overflow": 20}


class PipelineRunStorage(PostgresRunStorage):
    pooled_storages: tuple[PostgresRunStorage | PostgresEventLogStorage | PostgresScheduleStorage, ...] = ()

    def dispose(self) -> None:
        """Close all pools. Dagster opens an instance for each tick and leaves them open, which exhausts connections."""
        for storage in self.pooled_storages:
            storage._engine.dispose()

    def add_run(self, dagster_run: dg.DagsterRun) -> dg.DagsterRun:
        """Store the run with a code location. An in-process run has none, and the UI needs one to re-execute it."""
        repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(CODE_LOCATION), "__repository__")
        origin = dagster_run.remote_job_origin or RemoteJobOrigin(repository, dagster_run.job_name)
        super().add_run(dagster_run._replace(remote_job_origin=origin))
        return dagster_run

    def add_backfill(self, partition_backfill: PartitionBackfill) -> None:
        """Refuse an invalid config while its author is still in the launch dialog."""
        try:
            validate_backfill_config(partition_backfill.run_config or {})
        except InputError as error:
            raise dg.DagsterInvariantViolationError(str(error)) from None
        super().add_backfill(partition_backfill)


class PipelineStorage(CompositeStorage):
    def __init__(self, url: str, inst_data: ConfigurableClassData | None = None) -> None:
        migrate_dagster_schema(url)
        sqlalchemy_url = build_sqlalchemy_url(url)
        run_storage = PipelineRunStorage(sqlalchemy_url, should_autocreate_tables=False)
        event_log = PipelineEventLog(sqlalchemy_url, url)
        schedule_storage = PostgresScheduleStorage(sqlalchemy_url, should_autocreate_tables=False)
        run_storage.pooled_storages = run_storage, event_log, schedule_storage
        for storage in run_storage.pooled_storages:
            storage.optimize_for_webserver(**_POOL_OPTIONS)  # Without a pool, each statement opens a connection.
            sa.event.listen(storage._engine, "checkout", _reject_closed_connection)
        super().__init__(run_storage, event_log, schedule_storage, inst_data)

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {"postgres_url": dg.Field(str, is_required=False)}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]) -> Self:
        """`open_instance` passes `postgres_url`. In Dagster's own processes this is an entry point: load settings."""
        return cls(config_value.get("postgres_url") or get_postgres_url(load_settings()), inst_data)


def _reject_closed_connection(connection: Any, *_: object) -> None:
    """Make the pool replace a connection that the server has closed, without the round trip of `pool_pre_ping`."""
    try:
        connection.poll()  # Reads the server's termination message, if any.
        connection.poll()  # Reads the end of the stream.
    except connection.Error:
        raise sa.exc.DisconnectionError from None
