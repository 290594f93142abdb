"""Deletes Dagster's old runs and their events."""

import dagster as dg

from materialize_pipeline.orchestration.instance.event_log import get_event_log
from materialize_pipeline.settings import DagsterSettings

# Deletes nothing until a limit is exceeded by 10%, because `_DELETE_ORPHANS` then scans the whole event log.
# A run stays while a partition shows its failure.
_DELETE_EXPIRED_RUNS = """
    DELETE FROM runs
    WHERE status IN ('SUCCESS', 'FAILURE', 'CANCELED')
        AND (create_timestamp < now() - :max_days * interval '1 day'
            OR id NOT IN (SELECT id FROM runs ORDER BY id DESC LIMIT :max_runs))
        AND (SELECT count(*) > 1.1 * :max_runs OR min(create_timestamp) < now() - 1.1 * :max_days * interval '1 day'
            FROM runs)
        AND run_id NOT IN (
            SELECT run_id FROM event_logs AS failure
            WHERE dagster_event_type = 'ASSET_FAILED_TO_MATERIALIZE' AND NOT EXISTS (
                SELECT FROM event_logs
                WHERE asset_key = failure.asset_key AND partition = failure.partition AND id > failure.id))
    RETURNING run_id"""

_IS_RUN_DELETED = "run_id <> '' AND NOT EXISTS (SELECT FROM runs WHERE runs.run_id = orphan.run_id)"

# Keeps each partition's latest materialization. Without it, the partition would show as missing.
_DELETE_ORPHANS = f"""
    DELETE FROM event_logs AS orphan WHERE {_IS_RUN_DELETED} AND NOT EXISTS (
        SELECT FROM (
            SELECT max(id) AS id FROM event_logs WHERE dagster_event_type = 'ASSET_MATERIALIZATION'
            GROUP BY asset_key, partition
        ) AS latest WHERE latest.id = orphan.id);
    DELETE FROM asset_event_tags AS orphan WHERE NOT EXISTS (SELECT FROM event_logs WHERE id = orphan.event_id);
    DELETE FROM asset_check_executions AS orphan WHERE {_IS_RUN_DELETED};
    DELETE FROM bulk_actions AS orphan
        WHERE status IN ('COMPLETED', 'COMPLETED_SUCCESS', 'COMPLETED_FAILED', 'FAILED', 'CANCELED')
            AND NOT EXISTS (SELECT FROM run_tags WHERE key = 'dagster/backfill' AND value = orphan.key)"""


def expire_history(instance: dg.DagsterInstance, limits: DagsterSettings) -> None:
    """Delete the finished runs beyond `limits.history_days` or `limits.history_runs`."""
    event_log = get_event_log(instance)
    if event_log.execute(_DELETE_EXPIRED_RUNS, max_days=limits.history_days, max_runs=limits.history_runs):
        event_log.execute(_DELETE_ORPHANS)
