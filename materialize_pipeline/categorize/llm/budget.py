"""The token budget: the reservation rule, the contract of its stores, and the in-memory store."""

import asyncio
from contextlib import suppress
from itertools import count
from typing import Protocol

from materialize_pipeline.domain.budget import BudgetBalance, Reservation
from materialize_pipeline.domain.usage import TokenUsage

POLL_SECONDS = 0.1


class BudgetStore(Protocol):
    async def try_reserve(self, token_count: int, estimated_tokens: int) -> Reservation | BudgetBalance:
        """Atomically reserve exactly `token_count` tokens, or return the balance if fewer are available."""

    async def record_usage(self, usage: TokenUsage, reservation: Reservation | None) -> None:
        """Atomically add `usage` to the totals and delete `reservation`."""

    async def abandon_reservation(self, reservation: Reservation) -> None:
        """Count `reservation` permanently at its `estimated_tokens`, and no longer as in flight."""

    async def record_exhaustion(self) -> None:
        """Record that the smallest request does not fit the available tokens."""


class TokenBudget:
    def __init__(self, store: BudgetStore) -> None:
        self._store = store
        self._reservation_closed = asyncio.Event()

    async def reserve(self, *, min_tokens: int, max_tokens: int, estimated_tokens: int) -> Reservation | None:
        """Reserve `max_tokens`, waiting while requests in flight can still release tokens.

        With none in flight, reserve all available tokens, or return None if they are fewer than `min_tokens`.
        """
        token_count = max_tokens
        while True:
            self._reservation_closed.clear()
            result = await self._store.try_reserve(token_count, min(estimated_tokens, token_count))
            if isinstance(result, Reservation):
                return result
            if result.has_requests_in_flight:
                token_count = max_tokens
                with suppress(TimeoutError):  # Poll, because other processes cannot set `_reservation_closed`.
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._reservation_closed.wait()
            elif result.available_tokens >= min_tokens:
                token_count = result.available_tokens
            else:
                await self._store.record_exhaustion()
                return None

    async def record_usage(self, usage: TokenUsage, reservation: Reservation | None) -> None:
        """Replace `reservation` with the actual `usage`, which is empty if the request was not billed."""
        await self._store.record_usage(usage, reservation)
        self._reservation_closed.set()

    async def abandon_reservation(self, reservation: Reservation) -> None:
        """Charge the estimated token count for a request whose response was lost."""
        await self._store.abandon_reservation(reservation)
        self._reservation_closed.set()


class InMemoryBudgetStore:
    """The `BudgetStore` of a single process."""

    def __init__(self, max_tokens: int) -> None:
        self.input_tokens = self.output_tokens = 0
        self._available_tokens = max_tokens
        self._estimates_by_reservation: dict[Reservation, int] = {}
        self._reservation_ids = count(1)

    async def try_reserve(self, token_count: int, estimated_tokens: int) -> Reservation | BudgetBalance:
        if self._available_tokens < token_count:
            return BudgetBalance(self._available_tokens, has_requests_in_flight=bool(self._estimates_by_reservation))
        reservation = Reservation(next(self._reservation_ids), token_count)
        self._estimates_by_reservation[reservation] = estimated_tokens
        self._available_tokens -= token_count
        return reservation

    async def record_usage(self, usage: TokenUsage, reservation: Reservation | None) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self._available_tokens -= usage.input_tokens + usage.output_tokens
        if reservation:
            del self._estimates_by_reservation[reservation]
            self._available_tokens += reservation.token_count

    async def abandon_reservation(self, reservation: Reservation) -> None:
        self._available_tokens += reservation.token_count - self._estimates_by_reservation.pop(reservation)

    async def record_exhaustion(self) -> None:
        """No other process reads this store."""
