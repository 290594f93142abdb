"""Holds the work of cancelled runs. A run that is cancelled in the queue, or by force, cannot do so itself."""

from datetime import UTC, datetime

import dagster as dg

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.orchestration.jobs import membership_job
from materialize_pipeline.orchestration.partitions import get_key_range
from materialize_pipeline.steps.source_holds import cancel_synced_work
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.approvals import revoke_approvals


def hold_cancelled_work(stores: Stores, instance: dg.DagsterInstance, since: float) -> float:
    """Process the runs cancelled after `since`, in epoch seconds, and return the next value for it. It is idempotent.

    A chunk's cancellation holds its units. That of a sync or a graph build holds all work synced before it.
    """
    runs_filter = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.CANCELED], updated_after=datetime.fromtimestamp(since, UTC)
    )
    for record in instance.get_run_records(runs_filter):
        updated_at = record.update_timestamp.timestamp()
        since, cancelled_at = max(since, updated_at), record.end_time or updated_at
        if key_range := get_key_range(record.dagster_run):
            revisions = parse_revision(key_range[0]), parse_revision(key_range[1])
            revoke_approvals(stores.warehouse, HoldReason.CANCELLED, cancelled_at, revisions)
        elif record.dagster_run.job_name != membership_job.name:
            cancel_synced_work(stores, cancelled_at)
    return since
