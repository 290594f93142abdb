"""Where commands write: files, standard output, and messages on standard error."""

import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from materialize_pipeline.errors import InputError
from materialize_pipeline.text import sanitize_line

STANDARD_OUTPUT = "-"


def print_messages(messages: Iterable[str]) -> None:
    """Print each message as one sanitized line on standard error."""
    for message in messages:
        click.echo(sanitize_line(message), err=True)


@contextmanager
def open_output(name: str) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces the file `name` on success."""
    if name == STANDARD_OUTPUT:
        with _open_spool_file(sys.stdout.buffer) as file:
            yield file
        return
    path = Path(name)
    if path.exists() and not path.is_file():  # A pipe or a device must be written to, not replaced.
        with _open_for_writing(path, name) as stream, _open_spool_file(stream) as file:
            yield file
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with _open_for_writing(temporary_path, name) as file:
            if path.exists():
                temporary_path.chmod(path.stat().st_mode)
            yield file
        temporary_path.replace(path)
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


@contextmanager
def _open_spool_file(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Buffer on disk, so that a slow reader, such as a pager, does not block a writer that holds the chDB lease."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)


def _open_for_writing(path: Path, name: str) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise InputError(f"Cannot write {name}: {error.strerror}. Name a file in an existing directory.") from None
