"""An in-memory item store for syncing a git source without a warehouse."""

import json
from itertools import islice

from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.git import GitSource


class GitStore:
    """`emitted_items` and `notes` are those of the latest sync."""

    def __init__(self):
        self.items, self.cursor = {}, ""
        self.emitted_items, self.notes = [], []

    def sync(self, path, settings=None, crash_at_batch=None):
        """Return all stored items by id. Stop at batch `crash_at_batch`, after its items and before its cursor."""
        source = GitSource(path, settings or Settings())
        self.emitted_items, self.notes = [], []
        if source.is_unchanged(self.cursor):
            return self.items
        batches = source.read(SyncState(self.cursor, lambda: set(self.items), set, self._get_items))
        for batch_number, batch in enumerate(islice(batches, crash_at_batch), 1):
            self.emitted_items += batch.items
            self.items |= {item.id: item for item in batch.items}
            self.items = {item_id: item for item_id, item in self.items.items() if item_id not in batch.removed}
            self.notes += batch.notes
            if batch_number != crash_at_batch:
                self.cursor = batch.cursor
        return self.items

    def downgrade_cursor(self):
        """Keep only the keys that release 0.1.0 stored."""
        keys = ("tip", "surroundings", "reading", "items", "missing", "packs")
        cursor = json.loads(self.cursor) | {"surroundings": "outdated"}
        self.cursor = json.dumps({key: cursor[key] for key in keys})

    def list_titles(self):
        return sorted(item.title for item in self.items.values())

    def _get_items(self, item_ids):
        return {item_id: self.items[item_id] for item_id in item_ids}


def read_items(path, settings=None):
    """Return the items of a first sync, by id."""
    return GitStore().sync(path, settings)
