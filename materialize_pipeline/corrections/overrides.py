"""Sets and clears a user's override of one unit's mix."""

from collections.abc import Sequence

from materialize_pipeline.domain.items import Mix
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.lookup import UnitLocation
from materialize_pipeline.warehouse.user_settings import list_active_settings


def set_override(stores: Stores, location: UnitLocation, item_id: str, mix: Mix) -> None:
    """Store `mix` for `item_id` and for the unit's first issue, pull request and commit.

    The override then survives both a deleted ticket and a force-push.
    """
    first_ids = {kind: member_id for member_id, kind, _ in reversed(location.members)}
    previous_ids = _find_overridden_ids(stores, [member_id for member_id, *_ in location.members])
    values: dict[str, Mix | None] = dict.fromkeys(previous_ids)
    stores.save_user_settings("override", values | dict.fromkeys([item_id, *first_ids.values()], mix))


def clear_override(stores: Stores, item_ids: Sequence[str]) -> bool:
    """Clear the overrides of `item_ids`, and return whether there were any."""
    if overridden_ids := _find_overridden_ids(stores, item_ids):
        stores.save_user_settings("override", dict.fromkeys(overridden_ids))
    return bool(overridden_ids)


def _find_overridden_ids(stores: Stores, item_ids: Sequence[str]) -> set[str]:
    return {setting.name for setting in list_active_settings(stores.warehouse, "override")}.intersection(item_ids)
