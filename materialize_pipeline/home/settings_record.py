"""A home's record of its settings file. Without that file, a run would lose the taxonomy and the rules."""

import os
import shlex
import uuid
from pathlib import Path

import msgspec
from msgspec import Struct

from materialize_pipeline.errors import InputError
from materialize_pipeline.home.directories import is_own, prepare_subdirectory, print_notice
from materialize_pipeline.home.discovery import CONFIG_FILE_NAME, DEFAULT_HOME

RECORD_DIRECTORY = "materialize-settings"
HINT_WITHOUT_FILE = f"To go on without settings, run once with MATERIALIZE_CONFIG={os.devnull}."

_RECORD_FILE, _COPY_FILE = "location.json", "last-used.toml"


class _Record(Struct, frozen=True):
    """Both paths are empty if the home is known to have no settings file. They are bytes, as any file name is valid."""

    absolute_path: bytes = b""
    relative_path: bytes = b""
    """From the home, to follow a renamed or copied project."""


def has_record(home: Path) -> bool:
    return _read_record(home) is not None


def select_settings_file(home: Path, project_file: Path) -> Path:
    """Return the home's settings file. If it has none, return `project_file`, which need not exist."""
    record = _read_record(home)
    if record is None or not record.absolute_path:
        return _select_first_file(home, project_file)
    if recorded_file := _find_recorded_file(home, record):
        if project_file.is_file() and not project_file.samefile(recorded_file):
            print_notice(f"The home {home} uses the settings in {recorded_file}, and not those in {project_file}.")
        return recorded_file
    copy = home / RECORD_DIRECTORY / _COPY_FILE
    if project_file.is_file() and copy.is_file() and project_file.read_bytes() == copy.read_bytes():
        return project_file  # The project has moved, and the home is outside it.
    missing_file = _list_recorded_paths(home, record)[0]
    raise InputError(
        f"The home {home} uses the settings file {missing_file}, which is missing.\n"
        f"To put it back as it was last used: {shlex.join(['cp', str(copy), str(missing_file)])}\n"
        f"If it has moved, run once with MATERIALIZE_CONFIG set to its new path. {HINT_WITHOUT_FILE}"
    )


def record_settings_file(home: Path, file: Path) -> None:
    """Make `file` the home's settings file and keep a copy, unless the home has another one that still exists."""
    record = _read_record(home)
    recorded_file = _find_recorded_file(home, record) if record else None
    if not file.exists() or (recorded_file and not recorded_file.samefile(file)):
        return
    if not file.is_file():
        record_no_settings_file(home)
        return
    file = recorded_file or file.parent.resolve() / file.name
    _write_if_changed(home, _COPY_FILE, file.read_bytes())
    new_record = _Record(bytes(file), os.fsencode(os.path.relpath(file, home)))
    _write_if_changed(home, _RECORD_FILE, msgspec.json.encode(new_record))
    if not recorded_file and file != home.with_name(CONFIG_FILE_NAME):
        print_notice(f"From now on, the home {home} uses the settings in {file}.")


def record_no_settings_file(home: Path) -> None:
    _write_if_changed(home, _RECORD_FILE, msgspec.json.encode(_Record()))


def _select_first_file(home: Path, project_file: Path) -> Path:
    """A default home belongs to the settings file beside it, also when it is used from elsewhere."""
    adjacent_file = home.parent / CONFIG_FILE_NAME
    if not (home.name == DEFAULT_HOME and home.exists() and adjacent_file.is_file() and is_own(adjacent_file)):
        return project_file
    if project_file.is_file() and project_file.read_bytes() != adjacent_file.read_bytes():
        raise InputError(
            f"The home {home} could use the settings in {adjacent_file} or in {project_file}. "
            "Run once with MATERIALIZE_CONFIG set to the right one."
        )
    return adjacent_file


def _list_recorded_paths(home: Path, record: _Record) -> list[Path]:
    """Return the path relative to the home first, so that a copied project uses its own file."""
    return [Path(os.path.normpath(home / os.fsdecode(path))) for path in (record.relative_path, record.absolute_path)]


def _find_recorded_file(home: Path, record: _Record) -> Path | None:
    relative_file, absolute_file = _list_recorded_paths(home, record)
    if relative_file.is_file() and is_own(relative_file):
        return relative_file
    return absolute_file if absolute_file.is_file() else None


def _read_record(home: Path) -> _Record | None:
    try:
        return msgspec.json.decode((home / RECORD_DIRECTORY / _RECORD_FILE).read_bytes(), type=_Record)
    except FileNotFoundError, NotADirectoryError, msgspec.DecodeError:
        return None


def _write_if_changed(home: Path, name: str, content: bytes) -> None:
    path = home / RECORD_DIRECTORY / name
    if not path.exists() or path.read_bytes() != content:
        prepare_subdirectory(path.parent)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
