"""Creates the home and its subdirectories, and keeps them private, ignored by git and safe from `git clean`.

Every use repairs them, because `git clean` deletes the home's own .gitignore, and a copy can lose the modes.
"""

import os
import sys
from pathlib import Path

from materialize_pipeline.home.git import create_stub_repository, exclude_from_work_tree, has_stub_repository
from materialize_pipeline.text import sanitize_line

_SUBDIRECTORIES_OF_0_1_0 = ("clickhouse", "dagster", "postgres")


def print_notice(message: str) -> None:
    print(sanitize_line(message), file=sys.stderr)


def is_own(path: Path) -> bool:
    return path.lstat().st_uid == os.geteuid()


def prepare_home(home: Path) -> None:
    """Create or repair `home`. If it also contains the user's files, only its subdirectories are touched."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    entries = [entry for entry in home.iterdir() if entry.name != ".gitignore"]
    subdirectories = list(filter(_is_home_subdirectory, entries))
    if not subdirectories:
        print_notice(f"Created a new home in {home}.")
    if len(subdirectories) == len(entries):
        _make_private(home)
        exclude_from_work_tree(home)
    for directory in subdirectories:
        prepare_subdirectory(directory)


def prepare_subdirectory(directory: Path) -> None:
    """The stub repository is here and not in the home, whose .gitignore git would then no longer read."""
    directory.mkdir(mode=0o700, exist_ok=True)
    _make_private(directory)
    create_stub_repository(directory)
    if not _ignores_everything(directory.parent):
        exclude_from_work_tree(directory)


def _is_home_subdirectory(path: Path) -> bool:
    return has_stub_repository(path) or (path.name in _SUBDIRECTORIES_OF_0_1_0 and _ignores_everything(path))


def _ignores_everything(directory: Path) -> bool:
    ignore_file = directory / ".gitignore"
    return ignore_file.is_file() and ignore_file.read_bytes() == b"*\n"


def _make_private(directory: Path) -> None:
    file_status = directory.stat()
    if file_status.st_uid == os.geteuid() and file_status.st_mode & 0o077:
        directory.chmod(0o700)
    ignore_file = directory / ".gitignore"
    if not ignore_file.exists() or not ignore_file.stat().st_size:  # A full disk leaves it empty.
        ignore_file.write_text("*\n")
