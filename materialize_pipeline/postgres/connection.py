"""Autocommit connections. Driver errors inside their context are raised as expected errors."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import psycopg
from psycopg.rows import TupleRow

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.postgres.errors import translate_postgres_errors

type Connection = psycopg.Connection[TupleRow]
type AsyncConnection = psycopg.AsyncConnection[TupleRow]

CONNECT_TIMEOUT_SECONDS = 10

# The server detects a dead worker machine within a minute, and releases its claims and locks.
_SET_KEEPALIVES = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


@contextmanager
def connect(url: str) -> Iterator[Connection]:
    with _translate_connect_errors():
        connection = psycopg.connect(url, autocommit=True, connect_timeout=CONNECT_TIMEOUT_SECONDS)
    with translate_postgres_errors(), connection:
        connection.execute(_SET_KEEPALIVES)
        yield connection


@asynccontextmanager
async def connect_async(url: str) -> AsyncIterator[AsyncConnection]:
    with _translate_connect_errors():
        connection = await psycopg.AsyncConnection.connect(
            url, autocommit=True, connect_timeout=CONNECT_TIMEOUT_SECONDS
        )
    with translate_postgres_errors():
        async with connection:
            await connection.execute(_SET_KEEPALIVES)
            yield connection


@contextmanager
def _translate_connect_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError as error:
        cause = str(error).splitlines()[0]
        raise PipelineError(f"Cannot reach Postgres: {cause}\nCheck the server and MATERIALIZE_POSTGRES_URL.") from None
    except psycopg.ProgrammingError:  # Its message would repeat the URL, including the password.
        raise PipelineError("MATERIALIZE_POSTGRES_URL must look like postgresql://USER@HOST/DATABASE.") from None
