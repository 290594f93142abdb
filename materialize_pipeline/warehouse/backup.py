"""Dumps any table as JSON lines, and loads it back."""

import re
import shutil
from collections.abc import Iterable
from typing import IO

import msgspec
from clickhouse_connect.driver.binding import quote_identifier

from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.migrations import MIGRATIONS
from materialize_pipeline.warehouse.tables import TABLES

_REPLACING_ENGINE = re.compile(r"ReplacingMergeTree(?:\((?P<version>\w+)(?:, *(?P<deleted>\w+))?\))?")


def get_schema_version() -> int:
    return len(MIGRATIONS) + 1


def dump_table(warehouse: Warehouse, table: str, file: IO[bytes]) -> None:
    """Write the current rows, and the tombstones, from which the next versions and revisions are derived."""
    queries = [f"SELECT * FROM {table} SETTINGS final = 1"]
    if (engine := _REPLACING_ENGINE.search(TABLES[table])) and engine["deleted"]:
        queries.append(f"SELECT * FROM {table} WHERE {engine['deleted']}")
    for query in queries:
        with warehouse.open_stream(query, "JSONEachRow") as rows:
            shutil.copyfileobj(rows, file)


def create_table(warehouse: Warehouse, table: str, definition: str) -> None:
    warehouse.execute(f"CREATE TABLE {quote_identifier(table)} {definition}")


def insert_lines(warehouse: Warehouse, table: str, lines: Iterable[bytes]) -> None:
    warehouse.insert(table, (msgspec.Raw(line.rstrip()) for line in lines))


def replace_table(warehouse: Warehouse, table: str, lines: Iterable[bytes]) -> None:
    """Replace all rows atomically. The caller must hold the lock that makes it the table's only writer."""
    with warehouse.create_staging_table(table) as staging_table:
        insert_lines(warehouse, staging_table, lines)
        warehouse.execute(f"EXCHANGE TABLES {table} AND {staging_table}", written_table=table)


def merge_table(warehouse: Warehouse, table: str, lines: Iterable[bytes]) -> None:
    """Add the rows that `table` lacks. For a stored key, the higher version wins, and else the stored row."""
    identity = "*"
    if engine := _REPLACING_ENGINE.search(TABLES[table]):
        query = "SELECT sorting_key FROM system.tables WHERE database = currentDatabase() AND name = %(table)s"
        identity = ", ".join(filter(None, [warehouse.fetch_scalar(str, query, table=table), engine["version"]]))
    digest = f"sipHash128(toString(tuple({identity})))"
    with warehouse.create_staging_table(table) as staging_table:
        insert_lines(warehouse, staging_table, lines)
        warehouse.execute(
            f"INSERT INTO {table} SELECT * FROM {staging_table} WHERE {digest} NOT IN (SELECT {digest} FROM {table})",
            written_table=table,
        )
