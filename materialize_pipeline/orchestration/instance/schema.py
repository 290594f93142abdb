"""Creates Dagster's tables in a Postgres schema of their own, and migrates them when Dagster's version changes."""

import dagster as dg
import sqlalchemy as sa
from alembic.util import CommandError
from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage, PostgresScheduleStorage
from psycopg.conninfo import conninfo_to_dict

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.orchestration.instance.errors import translate_storage_errors
from materialize_pipeline.postgres.connection import Connection, connect
from materialize_pipeline.postgres.schema import hold_schema_lock

SCHEMA = "materialize_dagster"

_MARKER_TABLE = t"{SCHEMA:i}.installed"
"""Created last, because Dagster never completes a partial set of tables. Its comment is the Dagster version."""


def migrate_dagster_schema(url: str) -> None:
    """Create or migrate Dagster's tables. This costs one statement if the installed Dagster last migrated them."""
    with connect(url) as connection:
        if _read_recorded_version(connection) == dg.__version__:
            return
    with hold_schema_lock(url) as connection, translate_storage_errors():
        recorded_version = _read_recorded_version(connection)
        if recorded_version is None:
            connection.execute(t"DROP SCHEMA IF EXISTS {SCHEMA:i} CASCADE; CREATE SCHEMA {SCHEMA:i}")
            for storage_class in PostgresRunStorage, PostgresEventLogStorage, PostgresScheduleStorage:
                storage_class(build_sqlalchemy_url(url), should_autocreate_tables=True)
            connection.execute(t"CREATE TABLE {_MARKER_TABLE:q} ()")
        elif recorded_version != dg.__version__:
            _run_migrations(build_sqlalchemy_url(url), recorded_version)
        connection.execute(t"COMMENT ON TABLE {_MARKER_TABLE:q} IS {dg.__version__:l}")


def build_sqlalchemy_url(url: str) -> str:
    """Convert a libpq URL into one that selects `SCHEMA` and psycopg2. Dagster's NOTIFY fails on psycopg 3."""
    parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    parameters["options"] = f"{parameters.get('options', '')} -csearch_path={SCHEMA}".strip()
    username, password = parameters.pop("user", None), parameters.pop("password", None)
    sqlalchemy_url = sa.URL.create("postgresql+psycopg2", username, password, query=parameters)
    return sqlalchemy_url.render_as_string(hide_password=False)


def _read_recorded_version(connection: Connection) -> str | None:
    """Return None if the marker table is missing, and "" if it has no version, as release 0.1.0 created it."""
    row = connection.execute(t"""
        SELECT coalesce(obj_description(marker, 'pg_class'), '')
        FROM to_regclass({SCHEMA} || '.installed') AS marker WHERE marker IS NOT NULL""").fetchone()
    return row[0] if row else None


def _run_migrations(sqlalchemy_url: str, recorded_version: str) -> None:
    """Run the schema and data migrations of `dagster instance migrate`, which needs an instance that is open."""
    run_storage = PostgresRunStorage(sqlalchemy_url, should_autocreate_tables=False)
    try:
        run_storage.upgrade()  # The three storages share one alembic history.
    except CommandError as error:
        raise PipelineError(
            f"Dagster {dg.__version__} cannot migrate the tables of Dagster {recorded_version or '(unknown version)'}: "
            f"{error}. Upgrade materialize-pipeline."
        ) from None
    run_storage.migrate()
    PostgresEventLogStorage(sqlalchemy_url, should_autocreate_tables=False).reindex_assets()
    PostgresScheduleStorage(sqlalchemy_url, should_autocreate_tables=False).migrate()
