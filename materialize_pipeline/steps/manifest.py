"""Detects the items that ClickHouse has lost, from the manifest of each source that Postgres keeps."""

from collections.abc import Mapping, Set

from materialize_pipeline.postgres import manifests
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.state import get_next_version
from materialize_pipeline.warehouse.syncs import SyncRow


class Manifests:
    """A source's manifest is current if its version equals `manifest_version` in the source's sync row."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        with stores.connect() as connection:
            self._versions = manifests.read_manifest_versions(connection)

    def is_current(self, sync_row: SyncRow) -> bool:
        return self._versions.get(sync_row.source) == sync_row.manifest_version

    def is_ahead(self, sync_row: SyncRow) -> bool:
        """Return whether ClickHouse lacks a sync that the manifest includes."""
        return self._versions.get(sync_row.source, 0) > sync_row.manifest_version

    def find_ahead(self, sync_rows: Mapping[str, SyncRow]) -> set[str]:
        """Return the sources for which `is_ahead` holds, including those without a sync row."""
        return {name for name in self._versions if self.is_ahead(sync_rows.get(name, SyncRow(name)))}

    def find_outdated(self, sync_rows: Mapping[str, SyncRow]) -> set[str]:
        """Return the sources whose manifest and sync row differ, because either store has lost data."""
        names = self._versions.keys() | {name for name, row in sync_rows.items() if row.synced_at}
        return {name for name in names if not self.is_current(sync_rows.get(name, SyncRow(name)))}

    def get_next_version(self, sync_row: SyncRow) -> int:
        return get_next_version(max(self._versions.get(sync_row.source, 0), sync_row.manifest_version))

    def find_lost_items(self, source: str, digests: Mapping[str, str], read_ids: Set[str]) -> dict[str, str]:
        """Return the manifest's entries that differ from the stored `digests`, and are not among `read_ids`."""
        with self._stores.connect() as connection:
            manifest = manifests.read_manifest(connection, source)
        return {
            item_id: digest
            for item_id, digest in manifest.items()
            if digests.get(item_id) != digest and item_id not in read_ids
        }

    def write(self, source: str, version: int, digests: Mapping[str, str]) -> None:
        with self._stores.connect() as connection:
            manifests.write_manifest(connection, source, version, digests)
        self._versions[source] = version

    def copy(self, source: str, new_name: str) -> None:
        if source in self._versions:
            with self._stores.connect() as connection:
                digests = manifests.read_manifest(connection, source)
            self.write(new_name, self._versions[source], digests)

    def delete(self, source: str) -> None:
        with self._stores.connect() as connection:
            manifests.delete_manifest(connection, source)
        self._versions.pop(source, None)
