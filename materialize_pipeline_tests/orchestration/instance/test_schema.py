from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest
from dagster._core.storage.sql import run_alembic_downgrade
from dagster_postgres import PostgresRunStorage
from dagster_postgres.run_storage import run_storage as run_storage_module
from dagster_postgres.utils import pg_alembic_config

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.orchestration.instance.schema import build_sqlalchemy_url, migrate_dagster_schema
from materialize_pipeline.postgres.connection import connect
from materialize_pipeline.postgres.schema import migrate_schema

OLD_REVISION = "284a732df317"
"""Precedes `runs.backfill_id`, the `backfill_tags` table and three indexes that are created concurrently."""

RECORDED_VERSION_QUERY = "SELECT obj_description('materialize_dagster.installed'::regclass, 'pg_class')"
REVISION_QUERY = "SELECT version_num FROM materialize_dagster.alembic_version"
COLUMNS_QUERY = """SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = 'materialize_dagster'"""


@pytest.fixture
def connection(postgres_url):
    migrate_dagster_schema(postgres_url)
    with connect(postgres_url) as connection:
        yield connection


def open_run_storage(url):
    return PostgresRunStorage(build_sqlalchemy_url(url), should_autocreate_tables=False)


def record_version(connection, version):
    connection.execute(t"COMMENT ON TABLE materialize_dagster.installed IS {version:l}")


@pytest.mark.parametrize("recorded_version", [None, "1.8.0"])
def test_older_tables_are_migrated_with_their_runs_by_concurrent_starters(postgres_url, connection, recorded_version):
    expected_columns, expected_revision = set(connection.execute(COLUMNS_QUERY)), [*connection.execute(REVISION_QUERY)]
    run_storage = open_run_storage(postgres_url)
    run = run_storage.add_run(dg.DagsterRun("chunk", tags={"dagster/backfill": "abc"}))
    with run_storage.connect() as storage_connection:
        run_alembic_downgrade(pg_alembic_config(run_storage_module.__file__), storage_connection, OLD_REVISION)
    connection.execute("DELETE FROM materialize_dagster.secondary_indexes")  # The record of applied data migrations.
    record_version(connection, recorded_version)
    assert ("runs", "backfill_id") in expected_columns - set(connection.execute(COLUMNS_QUERY))

    with ThreadPoolExecutor(4) as pool:
        starters = [migrate_dagster_schema] * 3 + [migrate_schema]
        for future in [pool.submit(migrate, postgres_url) for migrate in starters]:
            future.result()

    assert set(connection.execute(COLUMNS_QUERY)) == expected_columns
    assert connection.execute(REVISION_QUERY).fetchall() == expected_revision
    assert connection.execute(RECORDED_VERSION_QUERY).fetchone() == (dg.__version__,)
    stored_runs = connection.execute("SELECT run_id, backfill_id FROM materialize_dagster.runs").fetchall()
    assert stored_runs == [(run.run_id, "abc")]


def test_unknown_revision_is_refused_only_when_the_recorded_version_differs(postgres_url, connection):
    connection.execute("UPDATE materialize_dagster.alembic_version SET version_num = 'unreleased'")
    migrate_dagster_schema(postgres_url)  # The recorded version is current, so alembic does not run.
    record_version(connection, "9.0.0")
    with pytest.raises(PipelineError, match=r"cannot migrate the tables of Dagster 9\.0\.0.*Upgrade"):
        migrate_dagster_schema(postgres_url)
    assert connection.execute(RECORDED_VERSION_QUERY).fetchone() == ("9.0.0",)


def test_interrupted_installation_is_repeated(postgres_url, connection):
    expected_columns = set(connection.execute(COLUMNS_QUERY))
    connection.execute("DROP TABLE materialize_dagster.installed, materialize_dagster.dynamic_partitions")
    migrate_dagster_schema(postgres_url)
    assert set(connection.execute(COLUMNS_QUERY)) == expected_columns
