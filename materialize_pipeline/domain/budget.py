"""The records that the token budget exchanges with its stores."""

from msgspec import Struct

UNATTENDED_RUN_PREFIX = "sensor-"
"""Starts the logical run id of the sensor's chunks. It is in their run config, so their re-executions have it too."""


def is_unattended(run_id: str) -> bool:
    return run_id.startswith(UNATTENDED_RUN_PREFIX)


class Reservation(Struct, frozen=True):
    """Tokens that are withheld from the budget until a request's actual usage is known."""

    id: int
    token_count: int


class BudgetBalance(Struct, frozen=True):
    available_tokens: int
    """The limit minus recorded usage and reservations."""
    has_requests_in_flight: bool
    """If true, `available_tokens` can still increase."""
