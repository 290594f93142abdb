"""A distributed semaphore that limits the LLM requests in flight across all workers.

Each slot is an advisory lock, so a dead worker's slots are released at once. A worker retains its slots between
requests. Every `REBALANCE_SECONDS` it adjusts them to an equal share, or releases them if it is idle.
"""

import asyncio
from contextlib import suppress
from typing import Self

from materialize_pipeline.postgres.connection import AsyncConnection
from materialize_pipeline.postgres.locks import (
    LockKind,
    build_held_keys_query,
    build_holders_query,
    build_lock_call,
    build_try_lock_call,
    build_unlock_call,
)

REBALANCE_SECONDS = 0.1

_SELECT_WORKERS_AND_SLOTS = t"""
    SELECT count(*), count(*) FILTER (WHERE pid < pg_backend_pid()), ARRAY({build_held_keys_query(LockKind.SLOT):q})
    FROM ({build_holders_query(LockKind.REQUESTING):q}) AS workers"""
_TRY_LOCK_SLOT = build_try_lock_call(LockKind.SLOT, t"slot")
_UNLOCK_SLOT = build_unlock_call(LockKind.SLOT, t"slot")


class SharedSlots:
    def __init__(self, connection: AsyncConnection, concurrency: int) -> None:
        self._connection, self._concurrency = connection, concurrency
        self._acquired_slots: list[int] = []
        self._share = self._in_use_count = self._waiter_count = 0
        self._is_requesting = self._used_since_rebalance = False
        self._slots_changed, self._rebalance_requested = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        self._rebalance_task = asyncio.create_task(self._run_rebalance_loop())
        self._rebalance_task.add_done_callback(lambda _: self._slots_changed.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._rebalance_task.cancel()
        await asyncio.gather(self._rebalance_task, return_exceptions=True)

    async def acquire(self) -> None:
        """Wait for a slot. If rebalancing failed, raise its exception."""
        self._waiter_count += 1
        try:
            while self._rebalance_task.done() or self._in_use_count >= min(len(self._acquired_slots), self._share):
                if self._rebalance_task.done():
                    self._rebalance_task.result()
                if not self._is_requesting:
                    self._rebalance_requested.set()
                self._slots_changed.clear()
                await self._slots_changed.wait()
        finally:
            self._waiter_count -= 1
        self._in_use_count += 1
        self._used_since_rebalance = True

    def release(self) -> None:
        self._in_use_count -= 1
        self._slots_changed.set()

    async def _run_rebalance_loop(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(REBALANCE_SECONDS):
                    await self._rebalance_requested.wait()
            self._rebalance_requested.clear()
            await self._rebalance_slots()
            self._slots_changed.set()

    async def _rebalance_slots(self) -> None:
        is_requesting, self._used_since_rebalance = self._waiter_count > 0 or self._used_since_rebalance, False
        if is_requesting != self._is_requesting:
            self._is_requesting, self._share = is_requesting, 0
            build_call = build_lock_call if is_requesting else build_unlock_call
            await self._connection.execute(t"SELECT {build_call(LockKind.REQUESTING, shared=True):q}")
        if is_requesting:
            await self._acquire_share()
        retained_count = max(self._share, self._in_use_count)
        if excess_slots := self._acquired_slots[retained_count:]:
            del self._acquired_slots[retained_count:]
            await self._connection.execute(t"SELECT {_UNLOCK_SLOT:q} FROM unnest({excess_slots}::int[]) AS slot")

    async def _acquire_share(self) -> None:
        """Recalculate this worker's share, and lock free slots up to it. Lower backend pids get the remainder."""
        cursor = await self._connection.execute(_SELECT_WORKERS_AND_SLOTS)
        [(worker_count, worker_index, locked_slots)] = await cursor.fetchall()
        self._share = self._concurrency // worker_count + (worker_index < self._concurrency % worker_count)
        if (missing_count := self._share - len(self._acquired_slots)) > 0:
            free_slots = sorted(set(range(self._concurrency)).difference(locked_slots))[:missing_count]
            cursor = await self._connection.execute(
                t"SELECT slot FROM unnest({free_slots}::int[]) AS slot WHERE {_TRY_LOCK_SLOT:q}"
            )
            self._acquired_slots += [slot for (slot,) in await cursor.fetchall()]
