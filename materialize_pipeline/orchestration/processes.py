"""Supervises a child process. These functions replace this process's signal handlers, so only commands call them."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from materialize_pipeline.errors import InputError

POLL_SECONDS = 0.1
STOP_TIMEOUT_SECONDS = 30


def run_foreground_process(argv: Sequence[str], variables: Mapping[str, str], working_directory: Path) -> int:
    """Run `argv` on this terminal, forward stop signals to it, and return its exit status as a shell would."""
    stop_signals = record_stop_signals()
    try:
        child = subprocess.Popen(argv, env=variables, cwd=working_directory)
    except OSError as error:
        raise InputError(f"Cannot run {argv[0]!r}: {error.strerror}.") from None
    while (return_code := child.poll()) is None:
        while stop_signals:
            signal_number = stop_signals.pop(0)
            if signal_number != signal.SIGINT or not _is_in_foreground():  # The terminal sends Ctrl-C to the child too.
                child.send_signal(signal_number)
        time.sleep(POLL_SECONDS)
    return return_code if return_code >= 0 else 128 - return_code


def run_process_group(argv: Sequence[str], variables: Mapping[str, str], working_directory: Path) -> bool:
    """Run `argv` in a new process group until it exits or a stop signal arrives. Return whether a signal arrived.

    The leader and then the rest of the group get SIGTERM. SIGKILL follows after `STOP_TIMEOUT_SECONDS`, or at once on a
    second stop signal. The group's output is copied to stderr until a stop signal arrives: after that, it consists of
    the stack traces of interrupted runs, which the event log also has.
    """
    stop_signals = record_stop_signals()
    leader = subprocess.Popen(
        argv,
        env=variables,
        cwd=working_directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )

    def copy_output() -> None:
        for line in leader.stdout or ():
            if not stop_signals:
                with suppress(OSError):  # Keep reading after the terminal has closed, or the group would block.
                    os.write(sys.stderr.fileno(), line)

    output_thread = threading.Thread(target=copy_output, daemon=True)
    output_thread.start()
    while not stop_signals and leader.poll() is None:
        time.sleep(POLL_SECONDS)
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS

    def is_in_grace_period() -> bool:
        return time.monotonic() < deadline and len(stop_signals) < 2

    leader.terminate()
    while leader.poll() is None and is_in_grace_period():
        time.sleep(POLL_SECONDS)
    with suppress(ProcessLookupError):  # Raised as soon as the group is empty.
        os.killpg(leader.pid, signal.SIGTERM)
        while is_in_grace_period():
            time.sleep(POLL_SECONDS)
            os.killpg(leader.pid, 0)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
    output_thread.join(POLL_SECONDS)
    return bool(stop_signals)


def record_stop_signals() -> list[int]:
    """Return a list to which each stop signal is appended. Call it before spawning, or a signal orphans the child."""
    stop_signals: list[int] = []
    for stop_signal in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop_signal, lambda signal_number, _: stop_signals.append(signal_number))
    return stop_signals


def _is_in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
