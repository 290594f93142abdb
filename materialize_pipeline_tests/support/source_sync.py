"""Syncs a source into memory, without the warehouse."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import FilesSettings, Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.files import FileSource


class SimulatedCrash(BaseException):
    pass


class MemoryStore:
    """Holds the items, the cursor and the notes of one source."""

    def __init__(self, source, repos=()):
        self.source, self.repos = source, set(repos)
        self.items, self.cursor, self.notes = {}, "", []

    def sync(self, crash_at_step=None):
        """Batch `n` has two steps: `2n` stores its items, and `2n + 1` its cursor. A crash precedes its step."""
        state = SyncState(self.cursor, lambda: set(self.items), lambda: self.repos)
        with closing(self.source.read(state)) as batches:
            for batch_index, batch in enumerate(batches):
                if crash_at_step == 2 * batch_index:
                    raise SimulatedCrash
                self.items |= {item.id: item for item in batch.items}
                for item_id in batch.removed:
                    del self.items[item_id]
                if crash_at_step == 2 * batch_index + 1:
                    raise SimulatedCrash
                self.cursor = batch.cursor
                self.notes += batch.notes
        return self

    @property
    def titles(self):
        return {item_id: item.title for item_id, item in self.items.items()}


def sync_file(content, file_name="export", repos=(), **files_settings):
    """Write `content` (bytes, text, or a value to encode as JSON) to a file, and sync it into a new store."""
    data = content if isinstance(content, str | bytes) else json.dumps(content)
    path = Path(file_name)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return MemoryStore(FileSource(path, Settings(files=FilesSettings(**files_settings))), repos).sync()


def get_sync_error(content, file_name="export", **options):
    """Return the message of the `InputError` that `sync_file` must raise."""
    with pytest.raises(InputError) as raised:
        sync_file(content, file_name, **options)
    return str(raised.value)
