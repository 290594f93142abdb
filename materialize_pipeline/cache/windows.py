"""Splits an iterable or an async iterable into lookup windows, prefetching at most one window."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from itertools import batched

FLUSH_TIMEOUT_SECONDS = 0.5
"""A partial window of an async iterable is yielded after this time."""


async def iter_windows[Item](
    items: Iterable[Item] | AsyncIterable[Item], window_size: int
) -> AsyncGenerator[list[Item]]:
    if not isinstance(items, AsyncIterable):
        for batch in batched(items, window_size, strict=False):
            yield list(batch)
        return
    iterator = aiter(items)
    buffer: list[Item] = []
    fill_task = asyncio.create_task(_fill_buffer(buffer, iterator, window_size))
    try:
        while True:
            done_tasks, _ = await asyncio.wait([fill_task], timeout=FLUSH_TIMEOUT_SECONDS)
            has_more_items = not done_tasks or fill_task.result()
            window = buffer.copy()
            buffer.clear()
            if window:
                yield window
            if not has_more_items:
                return
            if done_tasks:
                fill_task = asyncio.create_task(_fill_buffer(buffer, iterator, window_size))
    finally:
        fill_task.cancel()
        await asyncio.gather(fill_task, return_exceptions=True)


async def _fill_buffer[Item](buffer: list[Item], iterator: AsyncIterator[Item], window_size: int) -> bool:
    """Append items until `buffer` has `window_size` of them. Return False if `iterator` is exhausted first."""
    async for item in iterator:
        buffer.append(item)
        if len(buffer) >= window_size:
            return True
    return False
