"""Handles SIGINT and SIGTERM for a coroutine inside a synchronous step."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from contextlib import suppress


def run_until_interrupted(coroutine: Coroutine[object, object, None]) -> None:
    """Run `coroutine`. A signal cancels it, and reaches the previous handler only after its clean-up.

    Dagster's handler raises in whichever task is running, which can skip the clean-up that stores received answers.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {signal_number: signal.getsignal(signal_number) for signal_number in signal_numbers}
    received_signals: list[int] = []

    def restore_handlers() -> None:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

    def cancel_task(signal_number: int, _: object) -> None:
        received_signals.append(signal_number)
        restore_handlers()  # A second signal does not wait for the clean-up.
        loop.call_soon_threadsafe(task.cancel)

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(coroutine)
        try:
            for signal_number in signal_numbers:
                signal.signal(signal_number, cancel_task)
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        finally:
            restore_handlers()
    if received_signals:
        signal.raise_signal(received_signals[0])
        raise KeyboardInterrupt
    task.result()
