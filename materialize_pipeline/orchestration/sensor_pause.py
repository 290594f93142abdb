"""Keeps the sensor from launching runs, with its own model and budget, between the runs of one command."""

from contextlib import ExitStack

from materialize_pipeline.postgres.locks import LockKind, hold_lock
from materialize_pipeline.stores import Stores


class SensorPause:
    """A reentrant context. The lock is taken only by `begin`, so a command with no work does not pause the sensor."""

    def __init__(self, stores: Stores) -> None:
        self._stores, self._depth = stores, 0
        self._lock: ExitStack | None = None

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._lock and not self._depth:
            self._lock.close()
            self._lock = None

    @property
    def is_active(self) -> bool:
        return self._lock is not None

    def begin(self) -> None:
        """Pause the sensor until the outermost context exits. Outside a context, do nothing."""
        if self._depth and not self._lock:
            self._lock = ExitStack()
            self._lock.enter_context(hold_lock(self._stores.postgres_url, LockKind.COMMAND, shared=True))
