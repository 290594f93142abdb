"""The error type and the size limits that all file readers share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from materialize_pipeline.errors import InputError

MAX_LINE_CHARACTERS = 16_000_000


class FileFormatError(Exception):
    """The message gives the cause and the fix. `location` is a position in the file, such as `line 3`."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(message)
        self.location = location


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise each failure to read `path` as an `InputError` that names it."""
    try:
        yield
    except FileFormatError as error:
        location = f", {error.location}" if error.location else ""
        raise InputError(f"{path}{location}: {error}.") from None
    except UnicodeError as error:
        raise InputError(f"{path} is not Unicode text ({error}). Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Export it in several parts.") from None


def open_json(path: Path, errors: str = "strict") -> TextIO:
    """Open a file in any encoding that JSON permits: UTF-8, UTF-16 or UTF-32."""
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors=errors)


def iter_lines(file: TextIO) -> Iterator[str]:
    """Yield the lines of `file`, without ever reading more than `MAX_LINE_CHARACTERS` into memory."""
    line_number = 0
    while line := file.readline(MAX_LINE_CHARACTERS + 1):
        line_number += 1
        if len(line) > MAX_LINE_CHARACTERS:
            raise FileFormatError(f"a line may have at most {MAX_LINE_CHARACTERS:,} characters", f"line {line_number}")
        yield line


def check_file_size(path: Path, max_bytes: int) -> None:
    if not (size := path.stat().st_size):
        raise FileFormatError("the file is empty. Export it again")
    if size > max_bytes:
        raise FileFormatError(
            f"the file has {size // 10**6:,} MB, and the limit is {max_bytes // 10**6} MB. Export it in several parts"
        )
