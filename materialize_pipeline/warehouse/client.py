"""One client for the embedded engine and for a server. Rows are written and read as typed records."""

import io
import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import clickhouse_connect
import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import finalize_query
from clickhouse_connect.driver.exceptions import ClickHouseError, Error, OperationalError

from materialize_pipeline.embedded.clickhouse import Lease
from materialize_pipeline.embedded.copies import repair_clickhouse_files
from materialize_pipeline.errors import MIN_FREE_DISK_BYTES, DiskFullError, InputError, PipelineError
from materialize_pipeline.warehouse.tables import TABLES, get_unused_partition_id

INSERT_BYTES = 32 << 20
MAX_PARTS = 12

_READONLY_CODE, _NOT_ENOUGH_SPACE_CODE = 164, 243

_SESSION_SETTINGS = {
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "input_format_json_named_tuples_as_objects": 0,
    "output_format_json_named_tuples_as_objects": 0,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_escape_forward_slashes": 0,
    "format_csv_null_representation": "",
    "max_query_size": 64 << 20,
    # An insert is atomic if it is one part, acknowledged after it is stored.
    "async_insert": 0,
    "input_format_parallel_parsing": 0,
    "min_insert_block_size_bytes": 256 << 20,
    "max_block_size": 8192,
    "join_use_nulls": 0,
    "mutations_sync": 2,
}

_ENCODER = msgspec.json.Encoder()

logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)  # It logs a warning for each error that it raises.


class QueryError(PipelineError):
    """ClickHouse rejected a statement."""


class ReadOnlyError(QueryError):
    """A read-only statement tried to write."""


class Warehouse:
    """A client for the server at `url`, or else the engine in `directory`. Statements take `%(name)s` parameters."""

    def __init__(self, url: str | None, directory: Path) -> None:
        self.temp_directory = directory
        self._lease = Lease(directory, _connect_embedded, self._merge_parts)
        self._server = _connect_server(url) if url else None
        self._written_tables: set[str] = set()

    def execute(self, statement: str, /, *, written_table: str | None = None, **parameters: Any) -> None:
        """Run a statement with no result. `written_table` names a table in which it adds or replaces parts."""
        if written_table:
            self._written_tables.add(written_table)
        with self._open_client() as client:
            client.command(statement, parameters)

    def rows[T](self, row_type: type[T], query: str, /, **parameters: Any) -> list[T]:
        """Fetch rows as structs, by column name, or as tuples or lists, by position."""
        is_struct = isinstance(row_type, type) and issubclass(row_type, msgspec.Struct)
        lines = self.fetch_bytes(query, "JSONEachRow" if is_struct else "JSONCompactEachRow", **parameters)
        return msgspec.json.Decoder(row_type, strict=False).decode_lines(lines)

    def fetch_column[T](self, value_type: type[T], query: str, /, **parameters: Any) -> list[T]:
        return [value for (value,) in self.rows(tuple[value_type], query, **parameters)]  # type: ignore[valid-type]

    def fetch_scalar[T](self, value_type: type[T], query: str, /, **parameters: Any) -> T:
        return self.fetch_column(value_type, query, **parameters)[0]

    def fetch_bytes(self, query: str, output_format: str, /, **parameters: Any) -> bytes:
        with self._open_client() as client:
            return client.raw_query(query, parameters, fmt=output_format)

    @contextmanager
    def open_stream(self, query: str, output_format: str, /, *, read_only: bool = False) -> Iterator[BinaryIO]:
        """Yield the result as a file, and hold the lease meanwhile.

        The embedded engine streams Native, CSV, TSV and JSONEachRow; it builds any other format in memory.
        """
        settings = {"readonly": 2, "cancel_http_readonly_queries_on_client_close": 1} if read_only else None
        try:
            with (
                self._open_client() as client,
                client.raw_stream(query, fmt=output_format, settings=settings) as result,
            ):
                if self._server:  # Otherwise the response closes at EOF, while a buffered reader still has lines.
                    result.auto_close = False  # type: ignore[union-attr]
                yield result  # type: ignore[misc]
        finally:
            if read_only:  # The embedded engine's session stays read-only until it is reopened.
                self._lease.release()

    def iter_rows[T](self, row_type: type[T], query: str, /, **parameters: Any) -> Iterator[T]:
        """Stream structs, by column name. Run no other statement until the iterator is exhausted."""
        decoder = msgspec.json.Decoder(row_type, strict=False)
        with self.open_stream(finalize_query(query, parameters), "JSONEachRow") as result:
            yield from map(decoder.decode, io.BufferedReader(result, 1 << 20))  # type: ignore[type-var]

    def insert(self, table: str, rows: Iterable[msgspec.Struct | msgspec.Raw]) -> None:
        for block in _encode_blocks(rows):
            self._insert(table, block)

    def publish(self, table: str, rows: Iterable[msgspec.Struct]) -> None:
        """Insert any number of rows atomically, even if `rows` raises or the process dies.

        The caller must hold the lock that makes it the table's only writer.
        """
        blocks = _encode_blocks(rows)
        first_block, second_block = next(blocks, b""), next(blocks, b"")
        if not second_block:
            self._insert(table, first_block)
            return
        with self.create_staging_table(table) as staging_table:
            self._insert(staging_table, first_block)
            self._insert(staging_table, second_block)
            del first_block, second_block
            for block in blocks:
                self._insert(staging_table, block)
            self.execute(f"OPTIMIZE TABLE {staging_table} FINAL")  # One part is attached by one atomic rename.
            self.execute(f"ALTER TABLE {table} ATTACH PARTITION tuple() FROM {staging_table}", written_table=table)

    @contextmanager
    def create_staging_table(self, table: str) -> Iterator[str]:
        """Yield the name of an empty table with the structure of `table`, and drop it afterwards."""
        staging_table = f"{table}_stage"
        self.execute(f"DROP TABLE IF EXISTS {staging_table} SYNC")
        self.execute(f"CREATE TABLE {staging_table} AS {table}")
        try:
            yield staging_table
        finally:
            self.execute(f"DROP TABLE IF EXISTS {staging_table} SYNC")

    def hold_lease(self) -> AbstractContextManager[object]:
        """Keep the embedded engine for several statements. Other processes block, so do no network I/O meanwhile."""
        return self._open_client()

    def _insert(self, table: str, block: bytes) -> None:
        if block:
            self._written_tables.add(table)
            with self._open_client() as client:
                client.raw_insert(table, insert_block=block, fmt="JSONEachRow")

    @contextmanager
    def _open_client(self) -> Iterator[Client]:
        try:
            with nullcontext(self._server) if self._server else self._lease.hold_client() as client:
                yield client
        except OperationalError as error:
            raise _build_connection_error(error) from None
        except ClickHouseError as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: ClickHouseError) -> PipelineError:
        code = error.code if isinstance(error, Error) else None
        # The embedded engine reports a full disk under many codes, such as that of a truncated file.
        is_disk_full = not self._server and shutil.disk_usage(self.temp_directory).free < MIN_FREE_DISK_BYTES
        if is_disk_full or code == _NOT_ENOUGH_SPACE_CODE:
            return DiskFullError()
        return (ReadOnlyError if code == _READONLY_CODE else QueryError)(f"ClickHouse: {_shorten_message(error)}")

    def _merge_parts(self, client: Client) -> None:
        """Merge and delete parts before the embedded engine closes: it is not open long enough to do so itself."""
        tables, self._written_tables = self._written_tables & TABLES.keys(), set()
        for table in tables:
            with suppress(ClickHouseError):  # The next lease that writes the table retries.
                if client.command(f"SELECT uniqExact(_part) > {MAX_PARTS} FROM {table}"):
                    client.command(f"OPTIMIZE TABLE {table}")
                # Dropping a partition, even one that does not exist, deletes the parts that merges have replaced.
                client.command(f"ALTER TABLE {table} DROP PARTITION ID '{get_unused_partition_id(table)}'")


def _connect_embedded(path: str) -> Client:
    if "?" in path:  # chDB would truncate the path there, and write outside the home.
        raise InputError("The embedded ClickHouse cannot use a path that contains `?`. Set MATERIALIZE_HOME elsewhere.")
    repair_clickhouse_files(Path(path))
    return clickhouse_connect.get_client(interface="chdb", path=path, settings=_SESSION_SETTINGS)


def _connect_server(url: str) -> Client:
    if not re.fullmatch(r"https?://(?:[^/?#\[\]]*@)?(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:[/?][^@]*)?", url):
        raise InputError(
            "MATERIALIZE_CLICKHOUSE_URL must look like http://USER:PASSWORD@HOST:8123/DATABASE, "
            "with the password's punctuation percent-encoded."
        )
    try:
        return clickhouse_connect.get_client(
            dsn=url, interface=url.partition(":")[0], settings=_SESSION_SETTINGS, autogenerate_session_id=False
        )
    except ClickHouseError as error:
        raise _build_connection_error(error) from None


def _encode_blocks(rows: Iterable[msgspec.Struct | msgspec.Raw]) -> Iterator[bytes]:
    block = bytearray()
    for row in rows:
        _ENCODER.encode_into(row, block, -1)
        block += b"\n"
        if len(block) >= INSERT_BYTES:
            yield bytes(block)
            block.clear()
    if block:
        yield bytes(block)


def _build_connection_error(error: Exception) -> PipelineError:
    return PipelineError(
        f"Cannot reach ClickHouse: {_shorten_message(error)}\nCheck the server and MATERIALIZE_CLICKHOUSE_URL."
    )


def _shorten_message(error: Exception) -> str:
    message = str(error).rpartition("DB::Exception: ")[2]
    return re.split(r"\n|[.:]? (?:Expected one of|In scope|While executing)", message)[0][:400]
