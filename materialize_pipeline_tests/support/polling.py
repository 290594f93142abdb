"""Polling for a condition, instead of a fixed sleep."""

import asyncio
import time


def wait_until(condition, timeout=300, interval=0.02):
    """Return the first truthy result of `condition()`, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was not true within {timeout} s"
        time.sleep(interval)
    return result


async def wait_until_async(condition, timeout=60, interval=0.005):
    """`wait_until` without blocking the event loop. `condition` runs on a worker thread."""
    return await asyncio.to_thread(wait_until, condition, timeout, interval)
