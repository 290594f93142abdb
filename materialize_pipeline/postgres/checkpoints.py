"""Checkpoints: which worker has claimed a partition, and its status (running, completed or failed)."""

import secrets
from collections.abc import Collection, Mapping
from string.templatelib import Template

from materialize_pipeline.postgres.connection import Connection
from materialize_pipeline.postgres.locks import (
    LockKind,
    acquire_lock,
    build_held_keys_query,
    build_transaction_lock_call,
)

INITIAL_BACKOFF_SECONDS = 60
MAX_BACKOFF_SECONDS = 6 * 3600

_LIVE_WORKERS = build_held_keys_query(LockKind.WORKER)


class Checkpoints:
    """One worker's checkpoints. Its claims last as long as its connection, so a dead worker's are released at once."""

    def __init__(self, connection: Connection, model_version: str, forced_run_id: str = "") -> None:
        self._connection, self._model_version, self._forced_run_id = connection, model_version, forced_run_id
        self._in_scope = t"model_version = {model_version} AND forced_run_id = {forced_run_id}"
        self._worker = secrets.randbits(31)
        # The table outgrows its statistics during a first run, and a sequential scan for each batch is quadratic.
        connection.execute("SET enable_seqscan = off")
        acquire_lock(connection, LockKind.WORKER, self._worker, shared=True)

    def claim(self, input_hashes: Mapping[str, str]) -> tuple[set[str], set[str]]:
        """Return the keys of `input_hashes` that are now claimed, and those completed. Live workers hold the rest.

        A claim also excludes other keys with the same input hash, so that two workers never pay for one answer.
        """
        with self._connection.transaction():
            self._execute(t"SELECT {build_transaction_lock_call(LockKind.CLAIMS):q}")
            claimed_keys = self._execute(t"""
                INSERT INTO materialize.checkpoints
                    (partition_key, model_version, forced_run_id, input_hash, status, worker)
                SELECT key, {self._model_version}, {self._forced_run_id}, hash, 'running', {self._worker}
                FROM unnest({list(input_hashes)}::text[], {list(input_hashes.values())}::text[]) AS request (key, hash)
                WHERE hash NOT IN (
                    SELECT input_hash FROM materialize.checkpoints
                    WHERE status = 'running' AND model_version = {self._model_version}
                        AND worker <> {self._worker} AND worker IN ({_LIVE_WORKERS:q})
                )
                ON CONFLICT (partition_key, model_version, forced_run_id) DO UPDATE
                SET status = 'running', worker = excluded.worker, input_hash = excluded.input_hash, updated_at = now()
                WHERE checkpoints.status <> 'completed'
                RETURNING partition_key""")
        if not (other_keys := [key for key in input_hashes if key not in claimed_keys]):
            return claimed_keys, set()
        return claimed_keys, self._execute(t"""
            SELECT partition_key FROM materialize.checkpoints
            WHERE partition_key = ANY({other_keys}) AND {self._in_scope:q} AND status = 'completed'""")

    def finish(self, failure_reasons: Mapping[str, str]) -> None:
        """Mark each key as failed with its reason, or as completed if the reason is empty."""
        if keys := list(failure_reasons):
            reasons = [reason.replace("\0", "") for reason in failure_reasons.values()]
            self._execute(t"""
                UPDATE materialize.checkpoints
                SET status = CASE result.reason WHEN '' THEN 'completed' ELSE 'failed' END, reason = result.reason,
                    failures = CASE result.reason WHEN '' THEN 0 ELSE failures + 1 END, updated_at = now()
                FROM unnest({keys}::text[], {reasons}::text[]) AS result (key, reason)
                WHERE partition_key = result.key AND partition_key = ANY({keys}) AND {self._in_scope:q}""")

    def release(self, keys: Collection[str]) -> None:
        """Delete the checkpoints of `keys`, except those that another worker has claimed."""
        if keys:
            self._execute(t"""
                DELETE FROM materialize.checkpoints
                WHERE partition_key = ANY({list(keys)}) AND {self._in_scope:q}
                    AND (status <> 'running' OR worker = {self._worker})""")

    def _execute(self, statement: Template) -> set[str]:
        cursor = self._connection.execute(statement, prepare=False)
        return {key for (key,) in cursor} if cursor.description else set()


def list_keys_in_backoff(connection: Connection, model_version: str) -> set[str]:
    """Return the keys that failed too recently for an unattended retry. The backoff doubles with each failure."""
    cursor = connection.execute(t"""
        SELECT partition_key FROM materialize.checkpoints
        WHERE status = 'failed' AND model_version = {model_version} AND forced_run_id = ''
            AND now() < updated_at + make_interval(
                secs => least({INITIAL_BACKOFF_SECONDS:l} * 2 ^ least(failures - 1, 20), {MAX_BACKOFF_SECONDS:l}))""")
    return {key for (key,) in cursor}


def prune_checkpoints(connection: Connection, retired_keys: Collection[str], max_age_days: int) -> None:
    """Delete retired and old checkpoints. This loses nothing, because ClickHouse decides which units are answered."""
    connection.execute(t"""
        DELETE FROM materialize.checkpoints
        WHERE (partition_key = ANY({list(retired_keys)}) OR updated_at < now() - make_interval(days => {max_age_days})
                OR forced_run_id <> '' AND status = 'completed' AND updated_at < now() - interval '1 day')
            AND NOT (status = 'running' AND worker IN ({_LIVE_WORKERS:q}))""")
