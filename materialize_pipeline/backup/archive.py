"""The archive: a zip file with `manifest.json` and one member for each table. Zip checksums every member."""

import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from materialize_pipeline.errors import InputError

FORMAT_VERSION = 1
MANIFEST_MEMBER = "manifest.json"
BUFFER_BYTES = 1 << 20

type OpenRows = Callable[[], IO[bytes]]
"""Opens one table's rows, one on each line."""


class _Header(Struct, frozen=True):
    format_version: int


class Manifest(_Header, frozen=True):
    created_at: datetime
    clickhouse_version: int
    clickhouse_tables: dict[str, str]
    """Each table's definition, from which a later release creates it before it migrates the rows."""
    postgres_version: int
    cache_version: int
    postgres_tables: dict[str, list[str]]
    """Each table's column names, by `schema.table`."""
    settings: str | None
    """The settings file, without the keys that locate the home and the stores."""


def get_clickhouse_member(table: str) -> str:
    return f"clickhouse/{table}.jsonl"


def get_postgres_member(table: str) -> str:
    return f"postgres/{table}.tsv"


class Archive:
    def __init__(self, zip_file: zipfile.ZipFile, manifest: Manifest) -> None:
        self._zip_file, self.manifest = zip_file, manifest

    def get_rows(self, member: str) -> OpenRows:
        return lambda: io.BufferedReader(self._zip_file.open(member), BUFFER_BYTES)  # type: ignore[type-var]


@contextmanager
def create_zip_file(path: Path) -> Iterator[zipfile.ZipFile]:
    """Yield a file that only its owner can read. On success it is synced to disk, and atomically replaces `path`."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    path = path.resolve()
    try:
        descriptor, temporary_name = tempfile.mkstemp(prefix=".backup-", suffix=".part", dir=path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name a file in an existing directory.") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD) as zip_file:
                yield zip_file
            file.flush()
            os.fsync(file)
        Path(temporary_name).replace(path)
    finally:
        Path(temporary_name).unlink(missing_ok=True)


def create_member(zip_file: zipfile.ZipFile, member: str) -> IO[bytes]:
    return io.BufferedWriter(zip_file.open(member, "w", force_zip64=True), BUFFER_BYTES)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Read and verify all of the archive before yielding it."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        try:
            zip_file = zipfile.ZipFile(file)
            manifest = _read_manifest(zip_file, path)
            for member in (
                *map(get_clickhouse_member, manifest.clickhouse_tables),
                *map(get_postgres_member, manifest.postgres_tables),
            ):
                with zip_file.open(member) as rows:
                    while rows.read(BUFFER_BYTES):
                        pass
        # A damaged header can name a missing member, another compression, a password or an invalid offset.
        except (zipfile.BadZipFile, zstd.ZstdError, EOFError, KeyError, RuntimeError, ValueError, OSError) as error:
            raise InputError(f"{path} is damaged, or is not a backup ({error}). Nothing was changed.") from None
        yield Archive(zip_file, manifest)


def build_newer_release_error(path: Path) -> InputError:
    return InputError(f"{path} is from a later release. Upgrade materialize-pipeline. Nothing was changed.")


def _read_manifest(zip_file: zipfile.ZipFile, path: Path) -> Manifest:
    document = zip_file.read(MANIFEST_MEMBER)
    if msgspec.json.decode(document, type=_Header).format_version > FORMAT_VERSION:
        raise build_newer_release_error(path)
    return msgspec.json.decode(document, type=Manifest)
