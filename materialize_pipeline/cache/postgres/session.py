"""One lazily opened connection, which runs one operation at a time and reconnects after a connection loss."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import timedelta

import psycopg
from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_exponential

from materialize_pipeline.cache.errors import CacheClosedError, CacheDiskFullError, CacheError, CacheInputError
from materialize_pipeline.cache.postgres.schema import initialize_connection

type Operation[Result] = Callable[[AsyncConnection], Awaitable[Result]]

WRITER_SETTINGS = {
    # A plan that was prepared while the tables were nearly empty must remain efficient when they are large.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_memoize": "off",
    "jit": "off",
    # A deletion must see every transaction that committed while it waited for the write lock.
    "default_transaction_isolation": "read committed",
    # A suspended process must not hold the write lock indefinitely.
    "idle_in_transaction_session_timeout": "60s",
}
# A read writes only access times, and losing those in a crash is harmless.
READER_SETTINGS = WRITER_SETTINGS | {"synchronous_commit": "off"}

_DEFAULT_CONNECTION_PARAMETERS = {
    "application_name": "materialize_cache",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}


class _ConnectionLostError(Exception):
    """The connection was lost or could not be established. The operation can be retried."""

    def __init__(self, cause: psycopg.Error) -> None:
        self.cause = cause


class Session:
    def __init__(self, url: str, settings: Mapping[str, str], reconnect_timeout: timedelta) -> None:
        try:
            parameters = {**_DEFAULT_CONNECTION_PARAMETERS, **conninfo_to_dict(url), "client_encoding": "UTF8"}
            self._conninfo = make_conninfo("", **parameters)
        except psycopg.ProgrammingError:  # Its message quotes the URL, including the password.
            raise CacheInputError("Invalid cache URL: expected postgresql://USER@HOST/DATABASE.") from None
        self._settings = settings
        self._retry_policy = AsyncRetrying(
            retry=retry_if_exception_type(_ConnectionLostError),
            wait=wait_exponential(multiplier=0.05, max=0.5),
            stop=stop_after_delay(reconnect_timeout),
            reraise=True,
        )
        self._connection: AsyncConnection | None = None
        self._operation_lock = asyncio.Lock()
        self._is_closed = False

    async def open(self) -> None:
        """Connect without retrying, so that an incorrect URL is reported immediately."""
        try:
            await self._ensure_connection()
        except psycopg.Error as error:
            raise _translate_error(error) from None

    async def close(self) -> None:
        """Fail the running and queued operations with `CacheClosedError`, even if the server is unresponsive."""
        self._is_closed = True
        if self._connection and self._operation_lock.locked():
            # Shut the socket down instead of closing it: closing would not wake the running operation, and its file
            # descriptor could be reused.
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(self._connection.fileno())) as duplicate_socket,
            ):
                duplicate_socket.shutdown(socket.SHUT_RDWR)
        async with self._operation_lock:
            await self._disconnect()

    async def run[Result](self, operation: Operation[Result]) -> Result:
        """Run an idempotent `operation`. After a connection loss, retry it for `reconnect_timeout`, at least once."""
        async with self._operation_lock:
            # The first attempt is outside the retry policy, so that the timeout starts when the loss is detected.
            # An idle connection detects a server restart only on its next use, so even a timeout of 0 allows one retry.
            with suppress(_ConnectionLostError):
                return await self._try_operation(operation)
            try:
                return await self._retry_policy(self._try_operation, operation)
            except _ConnectionLostError as error:
                raise _translate_error(error.cause) from None

    async def _try_operation[Result](self, operation: Operation[Result]) -> Result:
        try:
            self._require_open()
            return await operation(await self._ensure_connection())
        except psycopg.Error as error:
            self._require_open()
            is_lost = self._connection.closed if self._connection else isinstance(error, psycopg.OperationalError)
            raise (_ConnectionLostError(error) if is_lost else _translate_error(error)) from None
        finally:
            if self._connection and self._connection.pgconn.transaction_status != TransactionStatus.IDLE:
                await self._disconnect()

    async def _ensure_connection(self) -> AsyncConnection:
        if self._connection is None:
            self._connection = await AsyncConnection.connect(self._conninfo, autocommit=True, prepare_threshold=0)
            try:
                self._require_open()  # close() cannot interrupt a connection attempt.
                await initialize_connection(self._connection, self._settings)
            except BaseException:
                await self._disconnect()
                raise
        return self._connection

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _require_open(self) -> None:
        if self._is_closed:
            raise CacheClosedError("The cache was closed before this call finished.") from None


def _translate_error(error: psycopg.Error) -> CacheError:
    # Only the first line of the message is included, because the following lines can quote row data.
    summary = str(error).partition("\n")[0]
    if isinstance(error, psycopg.errors.DiskFull):
        return CacheDiskFullError(f"Postgres error in the cache: {summary}\nFree disk space on the server.")
    return CacheError(f"Postgres error in the cache: {summary}\nCheck the server and its URL.")
