"""An inter-process lease on a chDB directory, which only one process can open at a time.

The holder locks `lease.lock`. A process that waits for it locks `queue.lock`, which asks the holder to release it.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, ClassVar, NamedTuple

from materialize_pipeline.embedded.file_locks import acquire_lock, is_locked
from materialize_pipeline.text import sanitize_line

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

POLL_SECONDS = 0.02
IDLE_TIMEOUT_SECONDS = 10
TIME_SLICE_SECONDS = 0.5
"""A busy holder keeps the lease this long before it yields to a waiting process."""
ENGINE_LOCK_TIMEOUT_SECONDS = 10
WAIT_NOTICE_SECONDS = 3


class _Session(NamedTuple):
    client: Client
    lock_file: BinaryIO


class Lease:
    """Opens the engine on first use, and closes it when another process waits or after `IDLE_TIMEOUT_SECONDS`.

    Opening costs more than most statements, so an uncontended process opens it once. A watcher thread releases the
    lease between statements, so a holder that waits for the network blocks no other process.
    """

    # chDB also allows only one directory per process, so acquiring a lease releases the active one.
    _mutex: ClassVar = threading.RLock()
    _active_lease: ClassVar[Lease | None] = None

    def __init__(self, directory: Path, connect: Callable[[str], Client], before_close: Callable[[Client], None]):
        self._directory, self._connect, self._before_close = directory, connect, before_close
        self._session: _Session | None = None
        self._nesting_depth = 0
        self._acquired_at = self._last_used_at = 0.0

    @contextmanager
    def hold_client(self) -> Iterator[Client]:
        """Hold the lease and yield the engine's client. Contexts can be nested."""
        with self._mutex:
            is_slice_expired = time.monotonic() - self._acquired_at > TIME_SLICE_SECONDS
            if not self._nesting_depth and is_slice_expired and self._has_waiter():
                self.release()
            session = self._session or self._acquire()
            self._nesting_depth += 1
            try:
                yield session.client
            finally:
                self._nesting_depth -= 1
                self._last_used_at = time.monotonic()

    def release(self) -> None:
        with self._mutex:
            if session := self._session:
                self._session = Lease._active_lease = None
                with session.lock_file, session.client:
                    self._before_close(session.client)

    def _acquire(self) -> _Session:
        release_engine()
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        notice = threading.Timer(WAIT_NOTICE_SECONDS, self._print_holder)
        notice.start()
        try:
            with acquire_lock(
                self._directory / "queue.lock"
            ):  # Also keeps the holder from reacquiring the lease first.
                lock_file = acquire_lock(self._directory / "lease.lock")
        finally:
            notice.cancel()
        try:
            _write_holder(lock_file)
            self._wait_for_engine_lock()
            self._session = session = _Session(self._connect(str(self._directory / "data")), lock_file)
        except BaseException:
            lock_file.close()
            raise
        Lease._active_lease, self._acquired_at = self, time.monotonic()
        threading.Thread(target=self._release_when_idle, args=(session,), name="chdb-lease", daemon=True).start()
        return session

    def _print_holder(self) -> None:
        holder = sanitize_line((self._directory / "lease.lock").read_text(errors="replace")) or "another process"
        print(f"Waiting for the embedded ClickHouse, which {holder} is using.", file=sys.stderr, flush=True)

    def _wait_for_engine_lock(self) -> None:
        """The kernel can release a killed process's `lease.lock` before the engine's own lock on `data/status`."""
        status_file = self._directory / "data" / "status"
        deadline = time.monotonic() + ENGINE_LOCK_TIMEOUT_SECONDS
        while status_file.exists() and is_locked(status_file) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def _has_waiter(self) -> bool:
        return self._session is not None and self._directory.exists() and is_locked(self._directory / "queue.lock")

    def _release_when_idle(self, session: _Session) -> None:
        while self._session is session:
            time.sleep(POLL_SECONDS)
            with self._mutex:
                idle_seconds = time.monotonic() - self._last_used_at
                if self._session is session and (
                    idle_seconds > IDLE_TIMEOUT_SECONDS or (idle_seconds > POLL_SECONDS and self._has_waiter())
                ):
                    self.release()


def _write_holder(lock_file: BinaryIO) -> None:
    """Name this process in the lock file, without the arguments after its subcommand, which can hold user text."""
    program = Path(sys.argv[0])
    command = " ".join([program.parent.name if program.name == "__main__.py" else program.name, *sys.argv[1:2]])
    with suppress(OSError):  # A full disk must not prevent reading.
        lock_file.truncate(0)
        os.write(lock_file.fileno(), f"process {os.getpid()} (`{command}`)".encode(errors="replace"))


@atexit.register
def release_engine() -> None:
    """Release this process's active lease, if any."""
    with Lease._mutex:  # Waits for a release that the watcher thread has begun.
        if Lease._active_lease:
            Lease._active_lease.release()
