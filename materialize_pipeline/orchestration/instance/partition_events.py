"""Reads what the UI shows for each partition, and deletes the events that the stores no longer support."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import dagster as dg

from materialize_pipeline.orchestration.instance.event_log import get_event_log
from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY

_ASSET = INVESTMENTS_KEY.to_string()
_MATERIALIZATION_TEXT, _FAILURE_TEXT, _OBSERVATION_TEXT = (
    f"'{{dagster_event,event_specific_data,{field},metadata_entries,0,entry_data,text}}'"
    for field in ("materialization", "asset_materialization_failure", "asset_observation")
)

_READ_SHOWN = f"""
    SELECT partition, last_event_id,
        (SELECT coalesce(CAST(event AS json) #>> {_MATERIALIZATION_TEXT}, '') FROM event_logs WHERE id = materialized),
        (SELECT CAST(event AS json) #>> {_FAILURE_TEXT} FROM event_logs WHERE id = failed AND failed > planned),
        (SELECT status FROM event_logs JOIN runs USING (run_id)
            WHERE event_logs.id = planned AND planned > coalesce(materialized, 0))
    FROM (
        SELECT partition, max(id) AS last_event_id,
            max(id) FILTER (WHERE dagster_event_type = 'ASSET_MATERIALIZATION') AS materialized,
            max(id) FILTER (WHERE dagster_event_type = 'ASSET_MATERIALIZATION_PLANNED') AS planned,
            max(id) FILTER (WHERE dagster_event_type = 'ASSET_FAILED_TO_MATERIALIZE') AS failed
        FROM event_logs WHERE asset_key = :asset AND partition IS NOT NULL GROUP BY partition
    ) AS latest"""

_DELETE_EVENTS = """
    DELETE FROM event_logs USING unnest(CAST(:keys AS text[]), CAST(:event_ids AS bigint[])) AS shown (key, event_id)
    WHERE asset_key = :asset AND partition = shown.key AND id <= shown.event_id"""

# The materialization stays, because a backfill may not have counted it yet.
_ERASE_TEXT = f"""
    UPDATE event_logs SET event = CAST(jsonb_set(jsonb_set(jsonb_set(
        CAST(event AS jsonb), {_MATERIALIZATION_TEXT}, to_jsonb(CAST(:text AS text)), false),
        {_FAILURE_TEXT}, to_jsonb(CAST(:text AS text)), false),
        {_OBSERVATION_TEXT}, to_jsonb(CAST(:text AS text)), false) AS text)
    WHERE asset_key = :asset AND partition = ANY(:keys)"""

# Release 0.1.0 also stored the title in the summary of a run that had one partition.
_DELETE_TITLED_SUMMARIES = """
    DELETE FROM event_logs WHERE event LIKE '%"label": "title"%' AND run_id IN (
        SELECT run_id FROM run_tags
        WHERE key IN ('dagster/partition', 'dagster/asset_partition_range_start')
            AND (value = ANY(:keys) OR NOT EXISTS (SELECT FROM dynamic_partitions WHERE partition = value)))"""

_DELETE_TOTALS = "DELETE FROM event_logs WHERE run_id = '' AND asset_key = :asset AND partition IS NULL"

_REFRESH_ASSET_ROW = """
    UPDATE asset_keys SET cached_status_data = NULL, last_materialization = (
        SELECT CAST(json_build_object(
            '__class__', 'EventLogRecord', 'event_log_entry', CAST(event AS json), 'storage_id', id) AS text)
        FROM event_logs WHERE asset_key = :asset AND dagster_event_type = 'ASSET_MATERIALIZATION'
        ORDER BY id DESC LIMIT 1)
    WHERE asset_key = :asset"""


class ShownPartition(NamedTuple):
    last_event_id: int = 0
    description: str | None = None
    """None if it has no materialization."""
    failure: str | None = None
    run_status: str | None = None
    """The status of the last run that planned it, unless it was materialized since."""

    @property
    def is_failed(self) -> bool:
        return self.run_status == dg.DagsterRunStatus.FAILURE.value

    @property
    def is_in_progress(self) -> bool:
        return self.run_status not in (None, "SUCCESS", "FAILURE", "CANCELED")


def read_shown_partitions(instance: dg.DagsterInstance) -> dict[str, ShownPartition]:
    """Return each partition that has an event, by key."""
    return {key: ShownPartition(*values) for key, *values in get_event_log(instance).execute(_READ_SHOWN, asset=_ASSET)}


def record_totals(instance: dg.DagsterInstance, totals: Mapping[str, int | float | str]) -> None:
    """Replace the totals on the asset's overview, which shows the metadata of the latest materialization.

    The event has no run, because a backfill fails if one of its runs materializes the asset without a partition.
    """
    get_event_log(instance).execute(_DELETE_TOTALS, asset=_ASSET)
    instance.report_runless_asset_event(dg.AssetMaterialization(INVESTMENTS_KEY, "Totals over all units.", totals))


def reset_partitions(instance: dg.DagsterInstance, shown: Mapping[str, ShownPartition]) -> None:
    """Make the partitions missing. Events stored after `shown` was read are kept."""
    if shown:
        event_ids = [partition.last_event_id for partition in shown.values()]
        statement = f"{_DELETE_EVENTS}; {_REFRESH_ASSET_ROW}"
        get_event_log(instance).execute(statement, asset=_ASSET, keys=list(shown), event_ids=event_ids)


def retire_partitions(instance: dg.DagsterInstance, partitions_def_name: str, keys: Collection[str]) -> None:
    """Delete `keys`, and every copy of their titles."""
    event_log = get_event_log(instance)
    event_log.retire_partitions(partitions_def_name, INVESTMENTS_KEY, keys)
    event_log.execute(f"{_DELETE_TITLED_SUMMARIES}; {_REFRESH_ASSET_ROW}", asset=_ASSET, keys=list(keys))


def erase_descriptions(instance: dg.DagsterInstance, keys: Collection[str], replacement: str) -> None:
    """Replace the users' text in every event of `keys`, and in the asset's copy of its last materialization."""
    if keys:
        statement = f"{_ERASE_TEXT}; {_DELETE_TITLED_SUMMARIES}; {_REFRESH_ASSET_ROW}"
        get_event_log(instance).execute(statement, asset=_ASSET, keys=list(keys), text=replacement)
