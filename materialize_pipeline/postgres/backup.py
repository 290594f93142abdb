"""Dumps the product's and the cache's tables in COPY's text format, and merges them back. The catalog lists them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

from psycopg import sql

from materialize_pipeline.cache.postgres.locks import WRITE_LOCK_KEY
from materialize_pipeline.postgres.connection import Connection
from materialize_pipeline.postgres.schema import hold_schema_lock, open_migration

BLOCK_BYTES = 1 << 20

_SCHEMAS = ["materialize", "materialize_cache"]
_OMITTED_TABLES = [
    "materialize.alembic_version",
    "materialize.schema_version",
    # These two describe running processes.
    "materialize.checkpoints",
    "materialize.llm_reservations",
]
_VERSION_COLUMNS = ("version", "sequence", "written_at", "updated_at", "tokens")
"""The first of these that a table has decides between two rows with one key. Without one, the stored row wins."""

_STAGING_TABLE = "pg_temp.restored"
_ADJUSTMENTS = {
    # A batch that has been collected since is gone at the provider. Reservation ids differ between databases.
    "materialize.llm_batches": t"""
        DELETE FROM pg_temp.restored WHERE EXISTS (
            SELECT FROM materialize.answers
            WHERE input_hash = ANY(restored.input_hashes) AND answers.model_version = restored.model_version
                AND (answer ->> 'computed_at')::timestamptz > restored.created_at);
        UPDATE pg_temp.restored SET reservation = NULL""",
}


def is_migrated_table(table: str) -> bool:
    """Return False for the cache's tables, which have their own version."""
    return table.startswith("materialize.")


def list_tables(connection: Connection) -> dict[str, list[str]]:
    """Return the column names of each table to back up, by `schema.table` and in that order."""
    cursor = connection.execute(t"""
        SELECT nspname || '.' || relname, array_agg(attname::text ORDER BY attnum)
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE nspname = ANY({_SCHEMAS}) AND relkind = 'r' AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        GROUP BY 1""")
    return {table: columns for table, columns in sorted(cursor) if table not in _OMITTED_TABLES}


@contextmanager
def hold_snapshot(connection: Connection) -> Iterator[None]:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL DateStyle = ISO")
        yield


@contextmanager
def hold_merge_transaction(connection: Connection) -> Iterator[None]:
    """Also exclude the cache's writers and deletions, which lock its rows in another order."""
    with connection.transaction():
        connection.execute(t"SELECT pg_advisory_xact_lock({WRITE_LOCK_KEY})")
        yield


def dump_table(connection: Connection, table: str, columns: Sequence[str], file: IO[bytes]) -> None:
    with connection.cursor().copy(t"COPY {_quote_name(table):i} ({_join_names(columns):q}) TO STDOUT") as copy:
        for block in copy:
            file.write(block)


def load_table(connection: Connection, table: str, columns: Sequence[str], file: IO[bytes]) -> None:
    with connection.cursor().copy(t"COPY {_quote_name(table):i} ({_join_names(columns):q}) FROM STDIN") as copy:
        while block := file.read(BLOCK_BYTES):
            copy.write(block)


def merge_table(connection: Connection, table: str, columns: Sequence[str], file: IO[bytes]) -> None:
    """Add the rows in `file` that `table` lacks, or has in an older version. The table needs a primary key."""
    target, staging_table, names = _quote_name(table), _quote_name(_STAGING_TABLE), _join_names(columns)
    connection.execute(t"CREATE TABLE {staging_table:i} (LIKE {target:i})")
    load_table(connection, _STAGING_TABLE, columns, file)
    if table in _ADJUSTMENTS:
        connection.execute(_ADJUSTMENTS[table])
    on_conflict = t"DO NOTHING"
    if version := next((name for name in _VERSION_COLUMNS if name in columns), None):
        query = t"SELECT conname FROM pg_constraint WHERE conrelid = {table}::regclass AND contype = 'p'"
        [(primary_key,)] = connection.execute(query).fetchall()
        values = sql.SQL(", ").join(sql.Identifier("excluded", name) for name in columns)
        on_conflict = t"""ON CONSTRAINT {primary_key:i} DO UPDATE SET ({names:q}) = ROW({values:q})
            WHERE excluded.{version:i} > stored.{version:i}"""
    connection.execute(t"""
        INSERT INTO {target:i} AS stored ({names:q}) SELECT {names:q} FROM {staging_table:i}
        ON CONFLICT {on_conflict:q}""")
    connection.execute(t"DROP TABLE {staging_table:i}")


@contextmanager
def open_scratch_schema(url: str, version: int) -> Iterator[tuple[Connection, Callable[[], None]]]:
    """Yield a connection on which `materialize` is empty and at `version`, and a function that migrates it.

    No other session sees that schema, and it is rolled back.
    """
    with hold_schema_lock(url) as connection, open_migration(connection, commit=False) as upgrade:
        connection.execute("ALTER SCHEMA materialize RENAME TO materialize_hidden")
        upgrade(f"{version:04}")
        yield connection, partial(upgrade, "head")


def _quote_name(table: str) -> sql.Identifier:
    return sql.Identifier(*table.split("."))


def _join_names(names: Sequence[str]) -> sql.Composable:
    return sql.SQL(", ").join(map(sql.Identifier, names))
