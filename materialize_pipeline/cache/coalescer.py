"""Coalesces concurrent single-key calls into sequential batch calls. Results are not memoized."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from itertools import chain, islice

from materialize_pipeline.cache.errors import CacheClosedError

type _FuturesByKey[Key, Value] = dict[Key, list[asyncio.Future[Value]]]


class Coalescer[Key: Hashable, Value]:
    """Collects keys for `window_seconds`, or for one event loop iteration, and passes them to `process_batch`.

    Keys submitted while a batch is in flight form the next batch. `process_batch` must be idempotent and return one
    value for each key. A key is processed even if its caller is cancelled.
    """

    def __init__(
        self,
        process_batch: Callable[[list[Key]], Awaitable[Sequence[Value]]],
        batch_size: int,
        window_seconds: float = 0,
    ) -> None:
        self._process_batch, self._batch_size, self._window_seconds = process_batch, batch_size, window_seconds
        self._pending: _FuturesByKey[Key, Value] = {}
        # A new caller never joins an in-flight key: that lookup may predate a write that the caller has observed.
        self._in_flight: _FuturesByKey[Key, Value] = {}
        self._batch_full = asyncio.Event()
        self._dispatcher: asyncio.Task[None] | None = None
        self._is_closed = False

    def submit(self, key: Key) -> asyncio.Future[Value]:
        """Return a new future for the value of `key`. Cancelling it does not affect other callers."""
        if self._is_closed:
            raise CacheClosedError("The cache is closed.")
        future: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._pending.setdefault(key, []).append(future)
        if len(self._pending) >= self._batch_size:
            self._batch_full.set()
        if self._dispatcher is None:
            self._start_dispatcher()
        return future

    async def drain(self, timeout_seconds: float) -> None:
        """Wait until every submitted key is processed, or for `timeout_seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while self._dispatcher:
                    await asyncio.wait([self._dispatcher])

    async def close(self) -> None:
        """Fail all unresolved futures with `CacheClosedError` and stop the dispatcher."""
        self._is_closed = True
        error = CacheClosedError("The cache was closed before this call finished.")
        _fail_futures(self._in_flight, error)
        _fail_futures(self._pending, error)
        if self._dispatcher:
            self._dispatcher.cancel()
            await asyncio.wait([self._dispatcher])

    def _start_dispatcher(self) -> None:
        self._dispatcher = asyncio.create_task(self._dispatch_batches())
        self._dispatcher.add_done_callback(self._on_dispatcher_done)

    def _on_dispatcher_done(self, dispatcher: asyncio.Task[None]) -> None:
        self._dispatcher = None
        if not dispatcher.cancelled() and (error := dispatcher.exception()):
            _fail_futures(self._in_flight, error)
        # Keys can be submitted between the dispatcher's last check and this callback. Also, an interrupted event loop
        # cancels every task, including the dispatcher, whose writes must still be committed when the cache closes.
        if self._in_flight or self._pending:
            self._start_dispatcher()

    async def _dispatch_batches(self) -> None:
        if self._window_seconds and len(self._pending) < self._batch_size:
            self._batch_full.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._window_seconds):
                    await self._batch_full.wait()
        while self._in_flight or self._pending:
            self._in_flight = self._in_flight or self._take_batch()
            values = await self._process_batch(list(self._in_flight))
            for futures, value in zip(self._in_flight.values(), values, strict=True):
                for future in futures:
                    if not future.done():
                        future.set_result(value)
            self._in_flight = {}

    def _take_batch(self) -> _FuturesByKey[Key, Value]:
        return {key: self._pending.pop(key) for key in list(islice(self._pending, self._batch_size))}


def _fail_futures[Key, Value](futures_by_key: _FuturesByKey[Key, Value], error: BaseException) -> None:
    """Set `error` on each unresolved future, and clear `futures_by_key`."""
    for future in chain.from_iterable(futures_by_key.values()):
        if not future.done():
            future.set_exception(error)
    futures_by_key.clear()
