"""The planner's rule for which pending units an LLM may be asked about, and why the others wait. It is pure."""

import shlex
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum, auto

from msgspec import Struct

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.answers import PendingUnit


class LimitReason(StrEnum):
    """Why a unit waits, apart from a hold. The values are `reason` in `status --json`."""

    DRY_RUN_SOURCE = auto()
    RUN_BUDGET = auto()
    DAILY_LIMIT = auto()
    BACKOFF = auto()


type WaitReason = HoldReason | LimitReason

EXPLANATIONS: dict[WaitReason, str] = {
    HoldReason.DRY_RUN: "left pending by a dry run",
    HoldReason.BUDGET: "left pending by the token budget of a run or backfill",
    HoldReason.WINDOW: "left pending by the window of a run or backfill",
    HoldReason.CANCELLED: "left pending by a cancelled run",
    HoldReason.RESTORED: "restored from a backup, or after ClickHouse lost data",
    HoldReason.SETTINGS: "left pending by a change of settings, overrides or release",
    HoldReason.CATEGORIZER: "answered under another model, taxonomy or prompt",
    HoldReason.FAILED: "failed in a run or backfill",
    LimitReason.DRY_RUN_SOURCE: "with text from a source that only a dry run has named",
    LimitReason.RUN_BUDGET: "waiting for new data or another max_tokens, as the sensor's budget is spent",
    LimitReason.DAILY_LIMIT: "waiting for 00:00 UTC, as dagster.daily_max_tokens is spent",
    LimitReason.BACKOFF: "waiting for a retry after a failure, whose cause `status` shows",
}


class SpendingState(Struct, frozen=True, kw_only=True):
    """The state that limits spending. The fields after `dry_run_keys` matter only to an unattended request."""

    dry_run_sources: tuple[str, ...] = ()
    """The sources that only a dry run has named, apart from those that the request names."""
    dry_run_keys: frozenset[str] = frozenset()
    holds: dict[str, HoldReason | None] = {}
    """By partition key. None approves the unit, and a key that is missing is held."""
    keys_in_backoff: frozenset[str] = frozenset()
    is_run_budget_exhausted: bool = False
    is_daily_limit_exhausted: bool = False


class Deferral(Struct, frozen=True):
    """The pending units that wait for one reason. The field names are keys of `status --json`."""

    reason: WaitReason
    units: int
    explanation: str
    command: str
    """Requests their answers now."""

    def __str__(self) -> str:
        return f"{format_count(self.units, 'unit')} {self.explanation}. To request the answers: `{self.command}`"


def find_wait_reasons(
    units: Sequence[PendingUnit], state: SpendingState, *, is_llm: bool, is_unattended: bool
) -> dict[str, WaitReason]:
    """Return, by key, why each of `units` must not be categorized now. The local categorizer is free and private."""

    def find_wait_reason(key: str) -> WaitReason | None:
        if is_llm and key in state.dry_run_keys:
            return LimitReason.DRY_RUN_SOURCE
        if not is_unattended:
            return None
        if is_llm and (hold_reason := state.holds.get(key, HoldReason.SETTINGS)):
            return hold_reason
        if is_llm and state.is_run_budget_exhausted:
            return LimitReason.RUN_BUDGET
        if is_llm and state.is_daily_limit_exhausted:
            return LimitReason.DAILY_LIMIT
        return LimitReason.BACKOFF if key in state.keys_in_backoff else None

    return {unit.partition_key: reason for unit in units if (reason := find_wait_reason(unit.partition_key))}


def build_deferrals(reasons_by_key: dict[str, WaitReason], state: SpendingState, model: str) -> list[Deferral]:
    """Return one deferral for each reason, largest first."""
    deferrals = []
    for reason, unit_count in Counter(reasons_by_key.values()).most_common():
        sources = state.dry_run_sources if reason is LimitReason.DRY_RUN_SOURCE else ()
        command = shlex.join(["materialize-pipeline", "run", *sources, "--model", model])
        deferrals.append(Deferral(reason, unit_count, EXPLANATIONS[reason], command))
    return deferrals
