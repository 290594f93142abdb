"""Registers, relocates and removes sources."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.embedded.copies import find_original_home
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.sources.api.page_cache import CACHE_STEP
from materialize_pipeline.sources.contract import SourceRank
from materialize_pipeline.sources.registry import (
    SourceSpec,
    find_missing_sources,
    list_registered_sources,
    resolve_sources,
)
from materialize_pipeline.steps.item_store import SourceStore, refresh_nodes, rename_source_records
from materialize_pipeline.steps.manifest import Manifests
from materialize_pipeline.steps.reconcile import reconcile_stores
from materialize_pipeline.steps.source_holds import copy_source_holds, record_named_sources
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.syncs import SyncRow, insert_syncs, read_sync, read_syncs
from materialize_pipeline.warehouse.user_settings import list_active_settings, list_user_settings


def prepare_sources(
    stores: Stores, named_specs: Sequence[SourceSpec], hold_reason: HoldReason | None = None
) -> list[SourceSpec]:
    """Return the sources to sync: `named_specs`, or else all, and any whose items ClickHouse has lost.

    New sources are registered before any is read, so that an interrupted sync forgets none.
    """
    repair_registry(stores)
    registered = list_registered_sources(stores.warehouse)
    specs = resolve_sources(named_specs, stores.warehouse, stores.settings)
    new_specs = {spec.name: spec for spec in specs if spec.name not in registered}
    record_named_sources(stores, [spec.name for spec in specs] if named_specs else [], list(new_specs), hold_reason)
    if new_specs:
        stores.save_user_settings("source", new_specs, keep_order=True)
    names = {spec.name for spec in specs}
    recovering_names = Manifests(stores).find_ahead(read_syncs(stores.warehouse)) - names
    return [spec for name, spec in registered.items() if name in recovering_names] + specs


def repair_registry(stores: Stores) -> None:
    """Reconcile the stores, follow a move of the project directory, and finish any interrupted removal."""
    reconcile_stores(stores)
    _follow_project_move(stores)
    if _find_half_removed_sources(stores):
        with stores.lock_items():
            for name in _find_half_removed_sources(stores):
                _replay_rename(stores, name)
                delete_source_records(stores, name)


def remove_source(stores: Stores, name: str) -> int:
    """Unregister a source and delete its records. Return the number of records."""
    with stores.lock_items():
        stores.save_user_settings("source", {name: None})
        asyncio.run(_clear_cached_pages(stores))
        return delete_source_records(stores, name)


def delete_source_records(stores: Stores, name: str) -> int:
    """Delete a source's records, manifest and cursor, and return the record count. Needs the items lock."""
    refresh_nodes(stores.warehouse, stores.settings.graph)
    # The cursor is reset first, so that it never outlives its items; the error marks the deletion as unfinished.
    is_git = read_sync(stores.warehouse, name).is_git
    insert_syncs(stores.warehouse, [SyncRow(name, error="The deletion of its items did not finish.", is_git=is_git)])
    Manifests(stores).delete(name)
    store = SourceStore(stores.warehouse, name, SourceRank.FILE, stores.settings.graph)
    store.write((), list(store.digests))
    insert_syncs(stores.warehouse, [SyncRow(name)])
    return store.removed_count


async def _clear_cached_pages(stores: Stores) -> None:
    """Delete the pages that interrupted API syncs left. They are not indexed by source, and cost only a request."""
    async with stores.open_cache() as cache:
        await cache.clear(CACHE_STEP)


def _find_half_removed_sources(stores: Stores) -> list[str]:
    """Return the unregistered sources that still have a sync state, as after a crash or the restore of a backup."""
    sync_rows = read_syncs(stores.warehouse)
    settings = list_user_settings(stores.warehouse)
    names = [setting.name for setting in settings if setting.kind == "source" and not setting.value]
    return [name for name in names if sync_rows.get(name, SyncRow(name)) != SyncRow(name)]


def _follow_project_move(stores: Stores) -> None:
    """Rename each missing source that is now at the same path relative to the project directory."""
    directory = str(stores.settings.project_directory)
    stored = list_active_settings(stores.warehouse, "location")
    previous_directory = msgspec.json.decode(stored[0].value, type=str) if stored else None
    if previous_directory == directory:
        return
    if not previous_directory and (original_home := find_original_home(home := stores.settings.home_directory)):
        previous_directory = os.path.normpath(original_home / os.path.relpath(directory, home))
    if previous_directory:
        with stores.lock_items():
            registered = list_registered_sources(stores.warehouse)
            for name in find_missing_sources(registered):
                new_name = os.path.normpath(Path(directory, os.path.relpath(name, previous_directory)))
                if new_name not in registered and _is_source(stores, new_name):
                    _rename_source(stores, registered[name], new_name)
    stores.save_user_settings("location", {"project": directory})


def _is_source(stores: Stores, name: str) -> bool:
    try:
        return SourceSpec(name).open(stores.settings).name == name
    except PipelineError:
        return False


def _rename_source(stores: Stores, spec: SourceSpec, new_name: str) -> None:
    """Keep the versions of the records and of the registration, which decide which file corrects which."""
    Manifests(stores).copy(spec.name, new_name)
    _move_stored_items(stores, spec.name, new_name)
    stores.save_user_settings("renamed_source", {spec.name: new_name})
    copy_source_holds(stores, spec.name, new_name)
    stores.rename_user_setting("source", spec.name, new_name, replace(spec, name=new_name))


def _replay_rename(stores: Stores, name: str) -> None:
    """Repeat the renames of `name` if ClickHouse was restored from before them, so that its items are not deleted."""
    settings = list_active_settings(stores.warehouse, "renamed_source")
    new_names = {setting.name: msgspec.json.decode(setting.value, type=str) for setting in settings}
    registered, new_name = list_registered_sources(stores.warehouse), name
    while new_name not in registered and new_name in new_names:
        new_name = new_names.pop(new_name)
    if new_name in registered and not read_sync(stores.warehouse, new_name).cursor:
        _move_stored_items(stores, name, new_name)


def _move_stored_items(stores: Stores, name: str, new_name: str) -> None:
    refresh_nodes(stores.warehouse, stores.settings.graph)
    rename_source_records(stores.warehouse, name, new_name, stores.settings.graph)
    insert_syncs(stores.warehouse, [replace(read_sync(stores.warehouse, name), source=new_name)])
