"""The step behind `work_items`: read each source from its cursor. A source that is missing deletes nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.domain.items import Item
from materialize_pipeline.errors import DiskFullError, InputError, PipelineError
from materialize_pipeline.sources.contract import Source, SourceRank, SyncState
from materialize_pipeline.sources.registry import SourceSpec, find_missing_sources, list_registered_sources
from materialize_pipeline.steps.item_store import SourceStore, refresh_nodes
from materialize_pipeline.steps.manifest import Manifests
from materialize_pipeline.steps.source_holds import ChangeRecorder
from materialize_pipeline.steps.source_registry import delete_source_records, prepare_sources
from materialize_pipeline.stores import Stores
from materialize_pipeline.text import format_count, format_names
from materialize_pipeline.warehouse import items
from materialize_pipeline.warehouse.syncs import SyncRow, insert_syncs, read_sync, read_syncs

MISSING_SOURCE_NOTE = "It no longer exists. Its items stay until you run `sources remove`."
RENAMED_SOURCE_NOTE = "It no longer exists, and its commits now count under another repository's name."


class LostItemsError(PipelineError):
    """ClickHouse has lost items that their source can no longer supply."""


class SyncResult(Struct, frozen=True):
    source: str
    changed_count: int = 0
    removed_count: int = 0
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        removed = f", {self.removed_count:,} removed" if self.removed_count else ""
        return " ".join([f"{self.source}: {self.changed_count:,} new or changed{removed}.", *self.notes])


def sync_sources(
    stores: Stores,
    named_specs: Sequence[SourceSpec],
    on_result: Callable[[SyncResult], None],
    hold_reason: HoldReason | None = None,
) -> None:
    """Sync `named_specs`, or else all sources. The errors of those that fail are raised together at the end.

    With a `hold_reason`, the sensor buys no answer for the changes.
    """
    specs = prepare_sources(stores, named_specs, hold_reason)
    errors: list[PipelineError] = []
    with stores.lock_items():
        refresh_nodes(stores.warehouse, stores.settings.graph)
        manifests, registered = Manifests(stores), list_registered_sources(stores.warehouse)
        missing_names = find_missing_sources(registered)
        # Another command can have changed the options of an unnamed source while this one waited for the lock.
        present_specs = [
            spec if named_specs else registered[spec.name]
            for spec in specs
            if spec.name in registered and spec.name not in missing_names
        ]
        _rebuild_missing_manifests(stores, manifests, registered)
        for spec in [*present_specs, *(registered[name] for name in missing_names)]:
            try:
                if spec.name in missing_names:
                    on_result(_check_missing_source(stores, manifests, spec.name))
                else:
                    has_new_options = registered[spec.name] != spec
                    on_result(_sync_source(stores, manifests, spec, hold_reason, has_new_options=has_new_options))
            except PipelineError as error:
                errors.append(error)
                is_named = bool(named_specs) and spec in present_specs
                _record_error(stores, manifests, spec.name, error, is_named=is_named)
    if errors:
        error_type = InputError if all(isinstance(error, InputError) for error in errors) else PipelineError
        raise error_type("\n".join(map(str, errors)))


def confirm_unchanged(stores: Stores, specs: Sequence[SourceSpec], on_result: Callable[[SyncResult], None]) -> bool:
    """Return whether a sync would certainly store nothing, and if so record it as done. Uses no source's network."""
    registered, sync_rows = list_registered_sources(stores.warehouse), read_syncs(stores.warehouse)
    manifests = Manifests(stores)
    if manifests.find_ahead(sync_rows) & registered.keys():
        return False
    missing_names = find_missing_sources(registered)
    present_specs = [spec for spec in specs if spec.name not in missing_names]
    for spec in present_specs:
        sync_row = sync_rows.get(spec.name)
        if not sync_row or sync_row.error or registered.get(spec.name) != spec:
            return False
        try:
            if not spec.open(stores.settings, [spec.name]).is_unchanged(sync_row.cursor):
                return False
        except PipelineError:
            return False
    if any(_is_renamed_repository(stores, name) for name in missing_names):
        return False
    if outdated_names := manifests.find_outdated(sync_rows) & registered.keys():
        with stores.lock_items():
            _rebuild_missing_manifests(stores, Manifests(stores), outdated_names)
        sync_rows = read_syncs(stores.warehouse)
    now = datetime.now(UTC)
    insert_syncs(stores.warehouse, [replace(sync_rows[spec.name], synced_at=now) for spec in present_specs])
    for name in missing_names:
        on_result(SyncResult(name, notes=(MISSING_SOURCE_NOTE,)))
    return True


def _sync_source(
    stores: Stores, manifests: Manifests, spec: SourceSpec, hold_reason: HoldReason | None, *, has_new_options: bool
) -> SyncResult:
    warehouse, name = stores.warehouse, spec.name
    source = spec.open(stores.settings, [spec.name])
    sync_row = replace(read_sync(warehouse, name), is_git=source.rank is SourceRank.GIT)
    is_recovering = manifests.is_ahead(sync_row)
    was_interrupted = bool(sync_row.error)
    if not (is_recovering or was_interrupted or has_new_options) and source.is_unchanged(sync_row.cursor):
        insert_syncs(warehouse, [replace(sync_row, synced_at=datetime.now(UTC))])
        return SyncResult(name)

    store = SourceStore(warehouse, name, source.rank, stores.settings.graph)
    changes = ChangeRecorder(stores, name, store.digests, HoldReason.RESTORED if is_recovering else hold_reason)
    read_ids: set[str] = set()
    sync_row = _read_batches(stores, source, store, changes, sync_row, read_ids)
    changes.finish(store.digests)
    notes = sync_row.notes
    if has_new_options:
        stores.save_user_settings("source", {name: spec})

    lost_items = manifests.find_lost_items(name, store.digests, read_ids) if is_recovering else {}
    if lost_items and source.rank is not SourceRank.API:
        manifests.write(name, manifests.get_next_version(sync_row), store.digests | lost_items)
        raise _build_lost_items_error(name, lost_items, "it has been overwritten or truncated since")
    if lost_items:  # A service states its own deletions.
        notes += (f"It no longer has {format_count(len(lost_items), 'item')} that ClickHouse has lost.",)

    sync_row = replace(sync_row, synced_at=datetime.now(UTC), error="", notes=notes)
    has_changed = was_interrupted or bool(store.changed_count or store.removed_count)
    if has_changed or not manifests.is_current(sync_row):
        _write_manifest(stores, manifests, sync_row, store.digests)
    else:
        insert_syncs(warehouse, [sync_row])
    return SyncResult(name, store.changed_count, store.removed_count, notes)


def _read_batches(
    stores: Stores, source: Source, store: SourceStore, changes: ChangeRecorder, sync_row: SyncRow, read_ids: set[str]
) -> SyncRow:
    """Store each batch of `source` and then its cursor, and add the ids of its items to `read_ids`."""

    def track_ids(batch_items: Iterable[Item], batch_ids: set[str]) -> Iterator[Item]:
        for item in batch_items:
            batch_ids.add(item.id)
            yield item

    warehouse = stores.warehouse
    # Until the sync finishes, the stored items can be ahead of the cursor.
    sync_row = replace(sync_row, notes=(), error="The last sync did not finish.")
    insert_syncs(warehouse, [sync_row])
    state = SyncState(sync_row.cursor, lambda: set(store.digests), lambda: items.list_repos(warehouse), store.read)
    for batch in source.read(state):
        batch_ids: set[str] = set()
        store.write(track_ids(batch.items, batch_ids), batch.removed)
        batch_ids.update(batch.removed)
        changes.record_batch(batch_ids, store.digests)
        read_ids |= batch_ids
        sync_row = replace(sync_row, cursor=batch.cursor, notes=(*sync_row.notes, *batch.notes))
        insert_syncs(warehouse, [sync_row])
    return sync_row


def _check_missing_source(stores: Stores, manifests: Manifests, name: str) -> SyncResult:
    """The source stays registered in every case, and is read again if it returns."""
    if _is_renamed_repository(stores, name):
        removed_count = delete_source_records(stores, name)
        _write_manifest(stores, manifests, SyncRow(name, synced_at=datetime.now(UTC)), {})
        return SyncResult(name, removed_count=removed_count, notes=(RENAMED_SOURCE_NOTE,))
    if manifests.is_ahead(sync_row := read_sync(stores.warehouse, name)):
        digests = items.read_source_digests(stores.warehouse, name)
        if lost_items := manifests.find_lost_items(name, digests, set()):
            raise _build_lost_items_error(name, lost_items, "it no longer exists")
        _write_manifest(stores, manifests, sync_row, digests)
    return SyncResult(name, notes=(MISSING_SOURCE_NOTE,))


def _rebuild_missing_manifests(stores: Stores, manifests: Manifests, names: Iterable[str]) -> None:
    """Write the manifests that Postgres lacks, as after an upgrade or its loss, from the stored items."""
    sync_rows = read_syncs(stores.warehouse)
    for name in manifests.find_outdated(sync_rows).intersection(names).intersection(sync_rows):
        if not manifests.is_ahead(sync_rows[name]):
            _write_manifest(stores, manifests, sync_rows[name], items.read_source_digests(stores.warehouse, name))


def _write_manifest(stores: Stores, manifests: Manifests, sync_row: SyncRow, digests: dict[str, str]) -> None:
    """Write the sync row first: a manifest that is ahead of it means data loss, which a crash must not suggest."""
    version = manifests.get_next_version(sync_row)
    insert_syncs(stores.warehouse, [replace(sync_row, manifest_version=version)])
    manifests.write(sync_row.source, version, digests)


def _build_lost_items_error(name: str, lost_items: dict[str, str], cause: str) -> LostItemsError:
    return LostItemsError(
        f"ClickHouse has lost {format_count(len(lost_items), 'item')} of {name}, and {cause}: "
        f"{format_names(lost_items)}.\nRestore a backup, or put the complete file or clone back and run again. "
        "To continue without these items, run `materialize-pipeline sources remove` on it."
    )


def _is_renamed_repository(stores: Stores, missing_name: str) -> bool:
    """A repository can be named after its directory. Under both its old and new name, each commit would count twice."""
    warehouse = stores.warehouse
    return read_sync(warehouse, missing_name).is_git and items.are_commits_in_other_repos(warehouse, missing_name)


def _record_error(stores: Stores, manifests: Manifests, name: str, error: PipelineError, *, is_named: bool) -> None:
    """Store `error` with the source. One that was just named, and has never supplied anything, is unregistered."""
    sync_row = read_sync(stores.warehouse, name)
    is_unused = not (sync_row.cursor or sync_row.synced_at or manifests.is_ahead(sync_row))
    if is_named and is_unused and not isinstance(error, DiskFullError):
        stores.save_user_settings("source", {name: None})
        delete_source_records(stores, name)
    else:
        insert_syncs(stores.warehouse, [replace(sync_row, error=str(error))])
