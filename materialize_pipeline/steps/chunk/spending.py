"""Applies the planner's spending rule to a chunk, and holds the units that a limit or an interrupt leaves pending."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from materialize_pipeline.domain.budget import is_unattended
from materialize_pipeline.domain.holds import HoldReason, get_limit_reason
from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.domain.window import Window
from materialize_pipeline.planning.planner import PlanRequest
from materialize_pipeline.planning.snapshot import read_withheld_keys
from materialize_pipeline.planning.spending import WaitReason
from materialize_pipeline.postgres.budget import restore_daily_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import AnswerFilter
from materialize_pipeline.warehouse.approvals import hold_units, revoke_approvals
from materialize_pipeline.warehouse.usage import count_unattended_tokens_today


@contextmanager
def limit_spending(
    stores: Stores, keys: Sequence[str], answer_filter: AnswerFilter, run_id: str, window: Window
) -> Iterator[dict[str, WaitReason]]:
    """Yield the wait reason of each of `keys` that the chunk must not categorize."""
    warehouse, revisions = stores.warehouse, set(map(parse_revision, keys))
    if not answer_filter.is_llm:
        yield {}
        return
    if is_unattended(run_id):
        with stores.connect() as connection:  # After the loss of Postgres, ClickHouse still has the day's usage.
            restore_daily_usage(connection, count_unattended_tokens_today(warehouse))
    elif hold_reason := get_limit_reason(has_window=window != Window(), max_tokens=stores.settings.max_tokens):
        hold_units(warehouse, hold_reason, revisions)  # Before any request, so that it also outlasts a crash.
    request = PlanRequest(answer_filter, unattended_run_id=run_id if is_unattended(run_id) else "")
    reasons_by_key = read_withheld_keys(stores, request)
    try:
        yield {key: reasons_by_key[key] for key in keys if key in reasons_by_key}
    except BaseException as error:
        if not isinstance(error, Exception):  # KeyboardInterrupt, or Dagster's equivalent.
            revoke_approvals(warehouse, HoldReason.CANCELLED, time.time(), (min(revisions), max(revisions)))
        raise
