"""Bounds the growth of partitions, checkpoints, tables and run history."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import dagster as dg

from materialize_pipeline.orchestration import partitions
from materialize_pipeline.orchestration.instance.history import expire_history
from materialize_pipeline.orchestration.instance.partition_events import retire_partitions
from materialize_pipeline.orchestration.instance.runs import has_active_backfill, is_chunk_run, list_live_runs
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.postgres.checkpoints import prune_checkpoints
from materialize_pipeline.postgres.locks import LockKind, hold_lock, try_lock
from materialize_pipeline.steps.usage import copy_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.chunks import close_unfinished_chunks, has_unfinished_chunk
from materialize_pipeline.warehouse.compaction import compact_tables
from materialize_pipeline.warehouse.units import list_current_keys


def prevent_key_retirement(stores: Stores) -> AbstractContextManager[object]:
    """Key ranges are positional, so retiring a key could invalidate a range that was computed earlier."""
    return hold_lock(stores.postgres_url, LockKind.PARTITIONS, shared=True)


def run_maintenance(instance: dg.DagsterInstance, stores: Stores) -> int:
    """Return the number of retired keys. Work that is unsafe while other runs are active is left for the next call."""
    limits, retired_keys = stores.settings.dagster, []
    with stores.connect() as connection:
        is_exclusive = (
            try_lock(connection, LockKind.ITEMS)
            and try_lock(connection, LockKind.PARTITIONS)
            and not any(map(is_chunk_run, list_live_runs(instance)))
            and not has_active_backfill(instance)
        )
        if is_exclusive:
            if retired_keys := _select_keys_to_retire(stores, partitions.list_registered_keys(instance)):
                retire_partitions(instance, partitions.PARTITIONS_NAME, retired_keys)
            if has_unfinished_chunk(stores.warehouse):
                copy_usage(stores)
                close_unfinished_chunks(stores.warehouse)
            compact_tables(stores.warehouse)
        prune_checkpoints(connection, retired_keys, limits.history_days)
    expire_history(instance, limits)
    return len(retired_keys)


def _select_keys_to_retire(stores: Stores, registered_keys: Sequence[str]) -> list[str]:
    """Return the superseded keys and, above `max_partitions`, the oldest answered ones."""
    current_keys = set(list_current_keys(stores.warehouse))
    retired_keys = [key for key in registered_keys if key not in current_keys]
    if (excess_count := len(registered_keys) - len(retired_keys) - stores.settings.dagster.max_partitions) > 0:
        answered_keys = current_keys - partitions.list_pending_keys(stores, build_answer_filter(stores))
        retired_keys += [key for key in registered_keys if key in answered_keys][:excess_count]
    return retired_keys
