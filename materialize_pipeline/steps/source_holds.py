"""Decides which of a sync's changes are new work, which the sensor may buy answers for, and records them."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.sources.registry import list_dry_run_sources
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.approvals import insert_item_changes, revoke_approvals
from materialize_pipeline.warehouse.syncs import read_syncs
from materialize_pipeline.warehouse.user_settings import list_active_settings


class SourceState(Struct, frozen=True):
    """Stored in both stores, from a source's registration on."""

    reader_digest: str = ""
    """The release and the settings of its last sync. Under others, a sync can change items that are not new work."""
    hold_reason: HoldReason | None = None
    """The limit of the command that registered it, until its first sync finishes, perhaps on the schedule."""


class ChangeRecorder:
    """Records the changes of one sync of `source`. `initial_digests` are those of its items before the sync."""

    def __init__(
        self, stores: Stores, source: str, initial_digests: Mapping[str, str], hold_reason: HoldReason | None
    ) -> None:
        self._stores, self._source, self._initial_digests = stores, source, dict(initial_digests)
        self._state = _read_states(stores).get(source, SourceState())
        self._current_state = SourceState(_hash_reader(stores))
        self._has_new_reader = self._state.reader_digest != self._current_state.reader_digest
        # 0.1.0 stored neither a state nor a manifest, so only the absence of its items shows that they were lost.
        may_be_lost = not (self._state.reader_digest or initial_digests)
        self._hold_reason = hold_reason or self._state.hold_reason or (HoldReason.RESTORED if may_be_lost else None)

    def record_batch(self, item_ids: Iterable[str], digests: Mapping[str, str]) -> None:
        """Record those of `item_ids` that differ in `digests`. A new reader's changes to known items are held."""
        changed_ids = {item_id for item_id in item_ids if digests.get(item_id) != self._initial_digests.get(item_id)}
        reread_ids = changed_ids & self._initial_digests.keys() if self._has_new_reader else set()
        insert_item_changes(self._stores.warehouse, reread_ids, HoldReason.SETTINGS)
        insert_item_changes(self._stores.warehouse, changed_ids - reread_ids, self._hold_reason)

    def finish(self, digests: Mapping[str, str]) -> None:
        """If a new reader removed items, its new items can be the same ones under other ids, so hold them too."""
        if self._has_new_reader and self._initial_digests.keys() - digests.keys():
            new_ids = digests.keys() - self._initial_digests.keys()
            insert_item_changes(self._stores.warehouse, new_ids, HoldReason.SETTINGS)
        if self._state != self._current_state:
            self._stores.save_user_settings("source_state", {self._source: self._current_state})


def record_named_sources(
    stores: Stores, names: Sequence[str], new_names: Sequence[str], hold_reason: HoldReason | None
) -> None:
    """Record that a command named `names`. Call it before `new_names`, a subset, are registered."""
    if hold_reason is not HoldReason.DRY_RUN:
        release_dry_run_sources(stores, names)
    elif new_names:
        stores.save_user_settings("dry_run_source", dict.fromkeys(new_names, True))
    states = _read_states(stores) if names else {}
    changed_states = {
        name: replace(state, hold_reason=hold_reason)
        for name, state in states.items()
        if name in names and state.hold_reason not in (None, hold_reason)
    }
    changed_states |= {name: SourceState(_hash_reader(stores), hold_reason) for name in new_names}
    if changed_states:
        stores.save_user_settings("source_state", changed_states)


def release_dry_run_sources(stores: Stores, names: Sequence[str]) -> None:
    settings = list_active_settings(stores.warehouse, "dry_run_source") if names else []
    if released_names := [setting.name for setting in settings if setting.name in names]:
        stores.save_user_settings("dry_run_source", dict.fromkeys(released_names))


def copy_source_holds(stores: Stores, name: str, new_name: str) -> None:
    if name in list_dry_run_sources(stores.warehouse):
        stores.save_user_settings("dry_run_source", {new_name: True})
    stores.save_user_settings("source_state", {new_name: _read_states(stores).get(name)})


def cancel_synced_work(stores: Stores, cancelled_at: float) -> None:
    """Hold all work that was synced before `cancelled_at`, and the rest of each unfinished first sync."""
    revoke_approvals(stores.warehouse, HoldReason.CANCELLED, cancelled_at)
    synced_names = {name for name, row in read_syncs(stores.warehouse).items() if row.synced_at}
    states = {
        setting.name: replace(state, hold_reason=HoldReason.CANCELLED)
        for setting in list_active_settings(stores.warehouse, "source_state")
        if setting.name not in synced_names and setting.version <= cancelled_at * 1000
        if not (state := msgspec.json.decode(setting.value, type=SourceState)).hold_reason
    }
    if states:
        stores.save_user_settings("source_state", states)


def _read_states(stores: Stores) -> dict[str, SourceState]:
    settings = list_active_settings(stores.warehouse, "source_state")
    return {setting.name: msgspec.json.decode(setting.value, type=SourceState) for setting in settings}


def _hash_reader(stores: Stores) -> str:
    settings = stores.settings
    return compute_digest((version("materialize-pipeline"), settings.git, settings.files, settings.jira))
