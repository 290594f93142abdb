from contextlib import contextmanager

import psycopg2
import pytest
import sqlalchemy as sa
from dagster_postgres.utils import retry_pg_connection_fn

from materialize_pipeline.errors import DiskFullError, InputError, PipelineError
from materialize_pipeline.orchestration.instance.errors import translate_storage_errors
from materialize_pipeline.orchestration.instance.schema import build_sqlalchemy_url


@contextmanager
def wrap_errors_in_a_cycle():
    """Dagster re-raises a step's error from its own wrapper, which makes the `__cause__` chain cyclic."""
    try:
        yield
    except Exception as error:
        wrapper = RuntimeError("step failed")
        wrapper.__cause__ = error
        (error.__cause__ or error).__cause__ = wrapper
        raise wrapper  # noqa: B904


def raise_server_error(url, condition):
    with sa.create_engine(build_sqlalchemy_url(url), poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(f"DO $$ BEGIN RAISE 'server message' USING ERRCODE = '{condition}'; END $$")


@pytest.mark.parametrize(
    ("condition", "expected_type", "expected_message"),
    [
        ("disk_full", DiskFullError, "The disk is full."),
        ("insufficient_privilege", PipelineError, "Postgres: server message\nCheck the server"),
        ("admin_shutdown", PipelineError, "Postgres: server message\nCheck the server"),
    ],
)
def test_wrapped_server_error_is_translated_by_sqlstate(postgres_url, condition, expected_type, expected_message):
    with pytest.raises(PipelineError) as caught, translate_storage_errors(), wrap_errors_in_a_cycle():
        raise_server_error(postgres_url, condition)
    assert caught.type is expected_type
    assert str(caught.value).startswith(expected_message)


def test_exhausted_connection_retries_report_the_drivers_message(tmp_path):
    engine = sa.create_engine(build_sqlalchemy_url(f"postgresql://user:pg-secret@/name?host={tmp_path}"))
    with pytest.raises(PipelineError, match="Postgres: connection to server") as caught, translate_storage_errors():
        retry_pg_connection_fn(engine.connect, retry_limit=0)
    assert "pg-secret" not in str(caught.value)


def test_other_errors_are_not_translated(postgres_url):
    with pytest.raises(RuntimeError, match="step failed"), translate_storage_errors(), wrap_errors_in_a_cycle():
        raise_server_error(postgres_url, "undefined_table")
    with pytest.raises(InputError), translate_storage_errors():
        raise InputError("already translated") from psycopg2.OperationalError()
