"""The stores' files after a move, or after a copy that kept no modes, empty directories or symbolic links."""

import os
import re
import shutil
from pathlib import Path

from materialize_pipeline.errors import PipelineError

_EMPTY_POSTGRES_DIRECTORIES = (
    *("pg_commit_ts", "pg_dynshmem", "pg_logical/mappings", "pg_logical/snapshots", "pg_multixact/members"),
    *("pg_multixact/offsets", "pg_notify", "pg_replslot", "pg_serial", "pg_snapshots", "pg_stat", "pg_stat_tmp"),
    *("pg_subtrans", "pg_tblspc", "pg_twophase", "pg_wal/archive_status", "pg_wal/summaries"),
)
_FIRST_OPTIONS_FILE = "first-postmaster.opts"


def save_first_options(data_directory: Path) -> None:
    """Keep the server's earliest known command line, which each start overwrites."""
    options_file, saved_file = data_directory / "postmaster.opts", data_directory.with_name(_FIRST_OPTIONS_FILE)
    if options_file.exists() and not saved_file.exists():
        options_file.rename(saved_file)


def find_original_home(home: Path) -> Path | None:
    """Return where `home` was when its embedded Postgres first ran. Release 0.1.0 left no other record of that."""
    saved_file = home / "postgres" / _FIRST_OPTIONS_FILE
    match = saved_file.exists() and re.search(rb'"-D" "(.+)/postgres/data" "', saved_file.read_bytes())
    return Path(os.fsdecode(match[1])) if match else None


def repair_postgres_files(data_directory: Path, socket_directory: Path) -> None:
    """The caller must have checked that no server listens in `socket_directory`."""
    data_directory.chmod(0o700)
    for name in _EMPTY_POSTGRES_DIRECTORIES:
        (data_directory / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    # Postgres respects a lock file whose pid is alive, even if that is the server of the directory that was copied.
    for lock_file in data_directory / "postmaster.pid", socket_directory / ".s.PGSQL.5432.lock":
        if lock_file.exists() and lock_file.read_bytes().splitlines()[1:2] != [os.fsencode(data_directory)]:
            lock_file.unlink()


def repair_clickhouse_files(directory: Path) -> None:
    """Restore the link `metadata/default`, without which the engine starts an empty database. Needs the lease."""
    link = directory / "metadata" / "default"
    if link.is_symlink() or not (state_files := list(directory.glob("store/*/*/state.sql"))):
        return
    if (copied_file := link / "state.sql").is_file():  # A table's definition contains its UUID.
        state_files = [file for file in state_files if file.read_bytes() == copied_file.read_bytes()]
    if len(state_files) != 1:
        raise PipelineError(
            f"{link} must be a symbolic link to a database in {directory / 'store'}, and {len(state_files)} match. "
            "Copy the home again with `cp -a`, or restore a backup."
        )
    # The engine creates its links to the tables again. Copies in their place would keep deleted text.
    for path in directory / "data" / "default", link:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(state_files[0].parent.relative_to(link.parent, walk_up=True))
