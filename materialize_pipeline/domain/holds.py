"""Why the sensor must not request a pending unit's answer. Only a `run` or a backfill ends a hold."""

from enum import StrEnum, auto


class HoldReason(StrEnum):
    """The values are stored, and are `reason` in `status --json`."""

    DRY_RUN = auto()
    BUDGET = auto()
    WINDOW = auto()
    CANCELLED = auto()
    RESTORED = auto()
    """Its items come from a backup, or were synced again after ClickHouse lost them."""
    SETTINGS = auto()
    """No sync is known to have caused its evidence: a setting, an override or a release did."""
    CATEGORIZER = auto()
    """Its evidence has an answer from another model version."""
    FAILED = auto()
    """It was held, and then failed in a `run` or a backfill."""


def get_limit_reason(*, has_window: bool, max_tokens: int | None) -> HoldReason | None:
    """Return the hold for what a `run` or a backfill with these limits leaves pending."""
    if max_tokens is not None:
        return HoldReason.BUDGET
    return HoldReason.WINDOW if has_window else None
