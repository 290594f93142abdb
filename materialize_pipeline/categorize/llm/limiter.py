"""Adapts one worker's concurrency to the endpoint: additive increase, multiplicative decrease."""

import asyncio
from time import monotonic


class ConcurrencyLimiter:
    def __init__(self, max_concurrency: int) -> None:
        self._limit = float(max_concurrency)
        self._max_concurrency = max_concurrency
        self._in_flight_count = 0
        self._paused_until = self._decreased_at = 0.0
        self._released = asyncio.Event()

    async def acquire(self) -> None:
        while self._in_flight_count + 1 > self._limit:
            self._released.clear()
            await self._released.wait()
        self._in_flight_count += 1

    def release(self) -> None:
        self._in_flight_count -= 1
        self._released.set()

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, monotonic() + seconds)

    async def wait_for_backoff(self) -> None:
        while (remaining_seconds := self._paused_until - monotonic()) > 0:
            await asyncio.sleep(remaining_seconds)

    def increase_limit(self) -> None:
        """Call for each response. The limit rises by about one for each `_limit` responses."""
        self._limit = min(self._max_concurrency, self._limit + 1 / self._limit)

    def decrease_limit(self, sent_at: float) -> None:
        """Halve the limit, unless the failed request was sent before the previous decrease."""
        if sent_at > self._decreased_at:
            self._limit = max(1.0, min(self._limit, self._in_flight_count) / 2)
            self._decreased_at = monotonic()
