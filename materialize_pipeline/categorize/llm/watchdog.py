"""Detects a server that accepts requests and hangs, sooner than `llm.timeout_seconds` would.

A probe timeout alone is not proof: llama.cpp answers no probe while its queue is full. It counts only if the server
also failed the initial probe and has never responded, or if all its responses so far were fast.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic

INITIAL_PROBE_TIMEOUT_SECONDS = 2
PROBE_TIMEOUT_SECONDS = 15
FAST_RESPONSE_SECONDS = 10
INACTIVITY_SECONDS = 20


class Watchdog:
    def __init__(self, probe_endpoint: Callable[[float], Awaitable[bool]]) -> None:
        self._probe_endpoint = probe_endpoint
        self._in_flight_start_times: list[float] = []
        self._passed_initial_probe = False
        self._last_response_at = 0.0
        self._max_latency: float | None = None

    async def send_initial_probe(self) -> None:
        self._passed_initial_probe = await self._probe_endpoint(INITIAL_PROBE_TIMEOUT_SECONDS)

    @contextmanager
    def track_request(self) -> Iterator[None]:
        self._in_flight_start_times.append(sent_at := monotonic())
        try:
            yield
        finally:
            self._in_flight_start_times.remove(sent_at)
        self._last_response_at = monotonic()
        self._max_latency = max(self._max_latency or 0, self._last_response_at - sent_at)

    async def wait_until_hung(self) -> None:
        while True:
            await asyncio.sleep(INACTIVITY_SECONDS / 10)
            if self._is_response_overdue():
                if await self._probe_endpoint(PROBE_TIMEOUT_SECONDS):
                    self._last_response_at = monotonic()
                elif self._is_response_overdue():
                    return

    def _is_response_overdue(self) -> bool:
        max_latency = self._max_latency
        may_be_busy = self._passed_initial_probe if max_latency is None else max_latency > FAST_RESPONSE_SECONDS
        if may_be_busy or not self._in_flight_start_times:
            return False
        return monotonic() - max(self._in_flight_start_times[0], self._last_response_at) > INACTIVITY_SECONDS
