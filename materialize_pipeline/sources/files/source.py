"""A file as a source: detects changes, and translates the readers' errors."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from materialize_pipeline.domain.ids import format_number_id
from materialize_pipeline.domain.items import Item
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import FilesSettings, Settings
from materialize_pipeline.sources.contract import SourceRank, SyncBatch, SyncState
from materialize_pipeline.sources.files.formats import read_items
from materialize_pipeline.sources.files.reading import translate_read_errors
from materialize_pipeline.sources.normalization import parse_issue_id


class FileCursor(Struct, frozen=True, array_like=True):
    """Everything that determines a file's items. It is stored as an array, so the field order is fixed."""

    file_signature: tuple[int, int, int, int]
    """Size, modification time, change time and inode."""
    files_settings: FilesSettings
    epic_field: str | None


class FileSource:
    rank = SourceRank.FILE

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path.parent.resolve() / path.name  # A symbolic link such as `latest.csv` keeps its own name.
        self._settings = settings

    @property
    def name(self) -> str:
        return str(self._path)

    def is_unchanged(self, cursor: str) -> bool:
        try:
            return cursor == self._build_cursor()
        except OSError:
            return False

    def read(self, stored: SyncState) -> Iterator[SyncBatch]:
        if not self._path.is_file():
            raise InputError(f"{self._path} is not a regular file. Save its content to a file, and sync that.")
        cursor = self._build_cursor()  # Before reading, so that a concurrent write causes another sync.
        notes: list[str] = []
        items = self._iter_items(stored, notes)
        if self._has_repo_changed(stored.cursor):
            all_items = list(items)
            yield SyncBatch(
                items=all_items, cursor=cursor, removed=self._find_stale_ids(all_items, stored), notes=notes
            )
        else:
            yield SyncBatch(items=items, cursor=cursor, notes=notes)

    def _has_repo_changed(self, cursor: str) -> bool:
        if not cursor:
            return False
        return msgspec.json.decode(cursor, type=FileCursor).files_settings.repo != self._settings.files.repo

    def _find_stale_ids(self, items: list[Item], stored: SyncState) -> list[str]:
        """Return the ids that `items` had under the previous `--file-repo`."""
        current_ids, repo = {item.id for item in items}, (self._settings.files.repo or "").lower()
        return [
            stored_id
            for stored_id in stored.get_ids() - current_ids
            if (issue_id := parse_issue_id(stored_id)) and format_number_id(repo, issue_id.number) in current_ids
        ]

    def _iter_items(self, stored: SyncState, notes: list[str]) -> Iterator[Item]:
        items = read_items(self._path, self._settings, stored, notes)
        with translate_read_errors(self._path):
            if first_item := next(items, None):
                yield first_item
                yield from items
            else:
                notes.append("The file contains no items.")

    def _build_cursor(self) -> str:
        stat = self._path.stat()
        file_signature = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
        cursor = FileCursor(file_signature, self._settings.files, self._settings.jira.epic_field)
        return msgspec.json.encode(cursor).decode()
