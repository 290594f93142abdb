"""Advisory locks, shared by all processes on all machines. Postgres releases a lock when its session ends.

A lock is identified by a `LockKind` and an integer key. The `build_*` functions return SQL expressions, for use in any
statement on a synchronous or an asynchronous connection.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from string.templatelib import Template

from materialize_pipeline.postgres.connection import Connection, connect


class LockKind(IntEnum):
    """The values are shared with running processes of other releases: append new kinds at the end."""

    SCHEMA = 0x4D500001
    ITEMS = auto()
    """Exclusive: writing items or the graph."""
    MEMBERSHIP = auto()
    CLAIMS = auto()
    WORKER = auto()
    """Keyed by worker: its checkpoint claims are live."""
    RUN = auto()
    """Keyed by Dagster run: its process is alive."""
    PARTITIONS = auto()
    """Shared while key ranges are in use; exclusive while keys are retired."""
    COMMAND = auto()
    """Shared by commands, to pause the sensor."""
    BUDGET = auto()
    HOLDER = auto()
    """Keyed by session: its token reservations are in flight."""
    SLOT = auto()
    """Keyed by concurrency slot."""
    REQUESTING = auto()
    """Shared by the workers that are sending LLM requests."""
    BATCHES = auto()


type LockKey = int | Template
"""A value, or an SQL expression of type integer."""


def build_lock_call(kind: LockKind, key: LockKey = 0, *, shared: bool = False) -> Template:
    return _build_call("pg_advisory_lock_shared" if shared else "pg_advisory_lock", kind, key)


def build_try_lock_call(kind: LockKind, key: LockKey = 0) -> Template:
    return _build_call("pg_try_advisory_lock", kind, key)


def build_transaction_lock_call(kind: LockKind, key: LockKey = 0) -> Template:
    return _build_call("pg_advisory_xact_lock", kind, key)


def build_unlock_call(kind: LockKind, key: LockKey = 0, *, shared: bool = False) -> Template:
    return _build_call("pg_advisory_unlock_shared" if shared else "pg_advisory_unlock", kind, key)


def build_holders_query(kind: LockKind) -> Template:
    """Select the `key` and the backend `pid` of each granted lock of `kind` in this database."""
    return t"""SELECT objid::bigint AS key, pid FROM pg_locks
        WHERE locktype = 'advisory' AND objsubid = 2 AND granted AND classid = {kind.value:l}
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def build_held_keys_query(kind: LockKind) -> Template:
    return t"SELECT key FROM ({build_holders_query(kind):q}) AS holders"


def acquire_lock(connection: Connection, kind: LockKind, key: int = 0, *, shared: bool = False) -> None:
    connection.execute(t"SELECT {build_lock_call(kind, key, shared=shared):q}")


def try_lock(connection: Connection, kind: LockKind) -> bool:
    return connection.execute(t"SELECT {build_try_lock_call(kind):q}").fetchone() == (True,)


def release_lock(connection: Connection, kind: LockKind, key: int = 0, *, shared: bool = False) -> None:
    connection.execute(t"SELECT {build_unlock_call(kind, key, shared=shared):q}")


@contextmanager
def hold_lock(url: str, kind: LockKind, *, shared: bool = False) -> Iterator[Connection]:
    """Wait for the lock on a new connection, and yield that connection."""
    with connect(url) as connection:
        acquire_lock(connection, kind, shared=shared)
        yield connection


def _build_call(function: str, kind: LockKind, key: LockKey) -> Template:
    key_sql = key if isinstance(key, Template) else t"{key:l}"
    return t"{function:i}({kind.value:l}, {key_sql:q})"
