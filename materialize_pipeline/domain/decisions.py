"""Mixes that a person decided, by an override or a rule."""

import msgspec
from msgspec import Struct

from materialize_pipeline.domain.items import Mix

OVERRIDE_PREFIX = "override of "
"""Starts the stored `reason` of an overridden unit. The overridden item's id follows."""


class Decision(Struct, frozen=True):
    reason: str = msgspec.field(name="by")
    mix: Mix


def parse_override_item(reason: str) -> str | None:
    """Return the id of the overridden item, or None if `reason` does not name an override."""
    return reason.removeprefix(OVERRIDE_PREFIX) if reason.startswith(OVERRIDE_PREFIX) else None
