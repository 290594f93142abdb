"""Translates the exceptions of Dagster's storage (dagster-postgres, SQLAlchemy, psycopg2) into expected errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg2.errors  # type: ignore[import-untyped]
import sqlalchemy as sa
from dagster_postgres.utils import DagsterPostgresException

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.postgres.errors import build_postgres_error

_DRIVER_ERRORS = psycopg2.OperationalError, psycopg2.InterfaceError, psycopg2.errors.InsufficientPrivilege
_POOL_ERRORS = sa.exc.TimeoutError, sa.exc.DisconnectionError, DagsterPostgresException


@contextmanager
def translate_storage_errors() -> Iterator[None]:
    """Raise an expected error if a connection, permission or disk-full error is anywhere in the `__cause__` chain."""
    try:
        yield
    except Exception as error:
        for cause in reversed(_list_causes(error)):  # The innermost error has the SQLSTATE and quotes no statement.
            if isinstance(cause, _DRIVER_ERRORS):
                raise build_postgres_error(cause, cause.pgcode) from None
            if isinstance(cause, _POOL_ERRORS):
                raise build_postgres_error(cause, None) from None
        raise


def _list_causes(error: BaseException | None) -> list[BaseException]:
    """Return `error` and its causes, up to the first that is already an expected error. The chain can be cyclic."""
    causes: list[BaseException] = []
    while error and error not in causes and not isinstance(error, PipelineError):
        causes.append(error)
        error = error.__cause__
    return causes
