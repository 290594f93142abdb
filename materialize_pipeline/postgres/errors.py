"""Translates the exceptions of psycopg and the cache into expected errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from materialize_pipeline.cache.errors import CacheDiskFullError, CacheError
from materialize_pipeline.errors import DiskFullError, InputError, PipelineError


def build_postgres_error(error: BaseException, sqlstate: str | None) -> PipelineError:
    """Describe a driver's connection or permission error. Only the first line is kept: the rest can quote data."""
    if sqlstate == psycopg.errors.DiskFull.sqlstate:
        return DiskFullError()
    cause = str(error).strip().partition("\n")[0]
    return PipelineError(f"Postgres: {cause}\nCheck the server, then run again; the next run resumes.")


@contextmanager
def translate_postgres_errors() -> Iterator[None]:
    try:
        yield
    except (psycopg.OperationalError, psycopg.errors.InsufficientPrivilege) as error:
        raise build_postgres_error(error, error.sqlstate) from None
    except CacheDiskFullError:
        raise DiskFullError from None
    except CacheError as error:
        raise (InputError if isinstance(error, ValueError) else PipelineError)(str(error)) from None
