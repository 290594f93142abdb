"""The open provider batches. A row exists from before a batch is created until its results are stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import Struct

from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.postgres.budget import build_usage_statement
from materialize_pipeline.postgres.connection import AsyncConnection
from materialize_pipeline.postgres.locks import LockKind, build_lock_call, build_unlock_call


class BatchRow(Struct, frozen=True):
    file_id: str
    batch_id: str | None
    """None until the provider's response to the creation request is stored."""
    run_id: str
    reservation_id: int | None
    created_at: float
    """Seconds since the epoch."""


class BatchRegistry:
    """The open batches of one model version, keyed by the id of their input file."""

    def __init__(self, connection: AsyncConnection, model: str | None, model_version: str) -> None:
        self._connection, self._model, self._model_version = connection, model, model_version

    @asynccontextmanager
    async def hold_lock(self) -> AsyncIterator[None]:
        """Prevent two workers from creating or collecting the same batch.

        After an exception the caller closes the connection, which releases the lock.
        """
        await self._connection.execute(t"SELECT {build_lock_call(LockKind.BATCHES):q}")
        yield
        await self._connection.execute(t"SELECT {build_unlock_call(LockKind.BATCHES):q}")

    async def list_input_hashes(self) -> dict[str, list[str]]:
        """Return each batch's input hashes by file id, oldest batch first."""
        cursor = await self._connection.execute(t"""
            SELECT file_id, input_hashes FROM materialize.llm_batches
            WHERE model_version = {self._model_version} ORDER BY created_at""")
        return dict(await cursor.fetchall())

    async def find_batch(self, file_id: str) -> BatchRow | None:
        cursor = await self._connection.execute(t"""
            SELECT file_id, batch_id, run_id, reservation, extract(epoch FROM created_at)::float8
            FROM materialize.llm_batches WHERE file_id = {file_id}""")
        row = await cursor.fetchone()
        return BatchRow(*row) if row else None

    async def read_requests(self, file_id: str) -> bytes:
        cursor = await self._connection.execute(
            t"SELECT requests FROM materialize.llm_batches WHERE file_id = {file_id}"
        )
        [(encoded_requests,)] = await cursor.fetchall()
        return bytes(encoded_requests)

    async def insert_batch(
        self, file_id: str, *, run_id: str, reservation_id: int | None, input_hashes: list[str], encoded_requests: bytes
    ) -> None:
        """Commit synchronously: the row must be on disk before the provider creates the batch."""
        await self._connection.execute(t"""
            INSERT INTO materialize.llm_batches (file_id, model_version, run_id, reservation, input_hashes, requests)
            VALUES ({file_id}, {self._model_version}, {run_id}, {reservation_id}, {input_hashes}, {encoded_requests:b})
            RETURNING set_config('synchronous_commit', 'on', true)""")

    async def set_batch_id(self, file_id: str, batch_id: str) -> None:
        await self._connection.execute(
            t"UPDATE materialize.llm_batches SET batch_id = {batch_id} WHERE file_id = {file_id}"
        )

    async def finish_batch(self, row: BatchRow, usage: TokenUsage) -> None:
        """Atomically delete the row and its reservation, and add `usage` to the run that submitted the batch."""
        async with self._connection.transaction():
            await self._connection.execute(t"DELETE FROM materialize.llm_batches WHERE file_id = {row.file_id}")
            await self._connection.execute(build_usage_statement(row.run_id, self._model, row.reservation_id, usage))
