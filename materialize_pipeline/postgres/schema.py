"""Creates the `materialize` schema and migrates it forward. The revisions are in migrations/versions/."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from string.templatelib import Template

import psycopg

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.postgres.connection import Connection, connect
from materialize_pipeline.postgres.locks import LockKind, try_lock

MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
LOCK_POLL_SECONDS = 0.05

_ALEMBIC_REVISION = t"SELECT version_num::integer FROM materialize.alembic_version"
_SCHEMA_VERSION = t"SELECT max(version) FROM materialize.schema_version"

_alembic_mutex = threading.Lock()
"""Alembic's `op` and `context` are global, so a process can migrate only one database at a time."""


def migrate_schema(url: str) -> None:
    """Apply the pending revisions in one transaction. A current schema costs one statement, and no heavy import."""
    latest_version = get_latest_version()
    with connect(url) as connection:
        if _read_version(connection, _ALEMBIC_REVISION) == latest_version:
            return
    with hold_schema_lock(url) as connection:
        stored_version = _read_version(connection, _SCHEMA_VERSION)
        if stored_version > latest_version:
            raise PipelineError(
                f"Postgres has schema version {stored_version}, and this release supports up to {latest_version}. "
                "Upgrade materialize-pipeline."
            )
        if _read_version(connection, _ALEMBIC_REVISION) != latest_version:
            with open_migration(connection, commit=True) as upgrade:
                upgrade("head")


def get_latest_version() -> int:
    """Return the highest revision number. A revision's file name starts with its number, as in `0001_initial.py`."""
    return max(int(path.name.partition("_")[0]) for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))


@contextmanager
def hold_schema_lock(url: str) -> Iterator[Connection]:
    """Exclude all other migrations of this database, and yield the connection that holds the lock."""
    with connect(url) as connection:
        # Poll, because a statement that blocks on the lock holds a snapshot. Dagster's migrations run CREATE INDEX
        # CONCURRENTLY on another connection, which waits for that snapshot: a deadlock that Postgres cannot detect.
        while not try_lock(connection, LockKind.SCHEMA):
            time.sleep(LOCK_POLL_SECONDS)
        with _alembic_mutex:
            yield connection


def _read_version(connection: Connection, query: Template) -> int:
    """Return 0 if the version table is missing or empty."""
    try:
        row = connection.execute(query).fetchone()
    except psycopg.errors.UndefinedTable:
        return 0
    return int(row[0] or 0) if row else 0


@contextmanager
def open_migration(connection: Connection, *, commit: bool) -> Iterator[Callable[[str], None]]:
    """Begin a transaction, and yield a function that upgrades to a revision. Needs the schema lock."""
    import sqlalchemy as sa
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    connection.autocommit = False
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: connection, poolclass=sa.StaticPool)
    try:
        with engine.connect() as config.attributes["connection"]:
            transaction = config.attributes["connection"].begin()
            yield partial(command.upgrade, config)
            if commit:
                transaction.commit()
    except sa.exc.DBAPIError as error:
        raise (error.orig or error) from None  # `connect` translates psycopg's errors.
