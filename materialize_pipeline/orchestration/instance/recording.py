"""Records each partition's result in Dagster's event log, in bulk."""

import logging
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

import dagster as dg
from dagster._core.definitions.events import (
    AssetMaterializationFailure,
    AssetMaterializationFailureReason,
    AssetMaterializationFailureType,
)
from dagster._core.events import (
    AssetFailedToMaterializeData,
    AssetMaterializationPlannedData,
    AssetObservationData,
    EventSpecificData,
    StepMaterializationData,
)

from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.model_versions import get_model_name
from materialize_pipeline.orchestration.instance.event_log import get_event_log
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.text import format_mix, sanitize_line

INVESTMENTS_KEY = dg.AssetKey("work_unit_investments")
MAX_TITLE_CHARACTERS = 120


class PartitionRecorder:
    """A title is stored only in the events of its own partition, which are deleted with it."""

    def __init__(self, instance: dg.DagsterInstance, run: dg.DagsterRun, step_key: str) -> None:
        self._event_log, self._run, self._step_key = get_event_log(instance), run, step_key

    @classmethod
    def from_context(cls, context: dg.OpExecutionContext) -> Self:
        return cls(context.instance, context.run, context.op_handle.name)

    @classmethod
    def create_failed_run(cls, instance: dg.DagsterInstance, job_name: str) -> Self:
        """Dagster shows a partition as failed only if a failed run planned it. This run stands for a lost one."""
        tags = {"note": "Restores the failures of earlier runs"}
        run = dg.DagsterRun(job_name, str(uuid.uuid4()), status=dg.DagsterRunStatus.FAILURE, tags=tags)
        return cls(instance, instance.add_run(run), INVESTMENTS_KEY.to_user_string())

    def record_results(self, results: Sequence[PartitionResult]) -> None:
        """A deferred partition is removed from the run's plan, and so keeps its status."""
        self.record_materializations(
            {
                result.key: describe_unit(result.title, result.mix, result.model_version)
                for result in results
                if result.status not in ("failed", "deferred")
            }
        )
        self.record_failures(
            {
                result.key: describe_failure(result.title, result.reason)
                for result in results
                if result.status == "failed"
            }
        )
        if deferred_keys := [result.key for result in results if result.status == "deferred"]:
            self._event_log.delete_planned_events(self._run.run_id, deferred_keys)

    def record_plan(self, keys: Collection[str]) -> None:
        def build_data(key: str, _: str) -> EventSpecificData:
            return AssetMaterializationPlannedData(INVESTMENTS_KEY, partition=key)

        self._store(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, dict.fromkeys(keys, ""), build_data)

    def record_materializations(self, descriptions: Mapping[str, str]) -> None:
        def build_data(key: str, text: str) -> EventSpecificData:
            materialization = dg.AssetMaterialization(INVESTMENTS_KEY, partition=key, metadata={"unit": text})
            return StepMaterializationData(materialization)

        self._store(dg.DagsterEventType.ASSET_MATERIALIZATION, descriptions, build_data)

    def record_failures(self, descriptions: Mapping[str, str]) -> None:
        """A partition's page lists a failure only in its history, but shows an observation beside an earlier mix."""

        def build_observation_data(key: str, text: str) -> EventSpecificData:
            return AssetObservationData(dg.AssetObservation(INVESTMENTS_KEY, partition=key, metadata={"failure": text}))

        def build_data(key: str, text: str) -> EventSpecificData:
            failure = AssetMaterializationFailure(
                INVESTMENTS_KEY,
                AssetMaterializationFailureType.FAILED,
                AssetMaterializationFailureReason.FAILED_TO_MATERIALIZE,
                metadata={"failure": text},
                partition=key,
            )
            return AssetFailedToMaterializeData(failure)

        self._store(dg.DagsterEventType.ASSET_OBSERVATION, descriptions, build_observation_data)
        self._store(dg.DagsterEventType.ASSET_FAILED_TO_MATERIALIZE, descriptions, build_data)

    def _store(
        self,
        event_type: dg.DagsterEventType,
        texts_by_key: Mapping[str, str],
        build_data: Callable[[str, str], EventSpecificData],
    ) -> None:
        run_id, job_name, step_key, timestamp = self._run.run_id, self._run.job_name, self._step_key, time.time()

        def build_event(key: str, text: str) -> dg.EventLogEntry:
            event_data = build_data(key, text)
            event = dg.DagsterEvent(event_type.value, job_name, step_key=step_key, event_specific_data=event_data)
            return dg.EventLogEntry(None, logging.DEBUG, "", run_id, timestamp, step_key, job_name, event)

        self._event_log.store_partition_events(texts_by_key, build_event)


def describe_unit(title: str, mix: Mix, model_version: str) -> str:
    outcome = format_mix(dict(sorted(mix.items())))
    if model_version:
        outcome, origin = outcome or "unclear", f"answered by {get_model_name(model_version)}"
    else:
        origin = "set by an override or a rule" if mix else "needs no answer"
    return " | ".join(filter(None, (_shorten_title(title), outcome, origin)))


def describe_failure(title: str, reason: str) -> str:
    return " | ".join(filter(None, (_shorten_title(title), sanitize_line(reason))))


def _shorten_title(title: str) -> str:
    return " ".join(title[:MAX_TITLE_CHARACTERS].replace("\0", " ").split())
