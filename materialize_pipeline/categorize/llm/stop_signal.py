"""Interrupts all of a client's tasks after a fatal error."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from materialize_pipeline.categorize.llm.errors import LlmUnavailableError


class StopSignal:
    def __init__(self) -> None:
        self._first_error: LlmUnavailableError | None = None
        self._grace_seconds_by_timeout: dict[asyncio.Timeout, float] = {}

    def trigger(self, error: LlmUnavailableError) -> LlmUnavailableError:
        """Schedule the interruption of each open context. Return a copy of the first error, which all tasks raise."""
        if self._first_error is None:
            self._first_error = error
            for timeout, grace_seconds in self._grace_seconds_by_timeout.items():
                timeout.reschedule(asyncio.get_running_loop().time() + grace_seconds)
        return LlmUnavailableError(str(self._first_error))

    @asynccontextmanager
    async def interrupt_on_stop(self, grace_seconds: float = 0) -> AsyncIterator[None]:
        """Raise the first error `grace_seconds` after `trigger`, or on entry if it was already called."""
        if not self._first_error:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as timeout:
                    self._grace_seconds_by_timeout[timeout] = grace_seconds
                    try:
                        yield
                        return
                    finally:
                        del self._grace_seconds_by_timeout[timeout]
        raise LlmUnavailableError(str(self._first_error))
