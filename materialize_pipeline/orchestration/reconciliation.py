"""Makes the status and the description of each partition in the UI equal to what the stores hold."""

from collections.abc import Collection, Mapping, Sequence

import dagster as dg

from materialize_pipeline.orchestration.instance.partition_events import (
    ShownPartition,
    erase_descriptions,
    read_shown_partitions,
    reset_partitions,
)
from materialize_pipeline.orchestration.instance.recording import PartitionRecorder, describe_failure, describe_unit
from materialize_pipeline.orchestration.instance.runs import list_live_runs
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.partition_states import PartitionState, list_partition_states

SUPERSEDED_DESCRIPTION = "Superseded: the unit has changed, or was removed."

_MISSING = ShownPartition()


def reconcile_partitions(context: dg.OpExecutionContext, stores: Stores, registered_keys: Collection[str]) -> None:
    """Only differences are written. A partition that a live run has planned is left to that run."""
    list_live_runs(context.instance)  # Fails each killed run, whose partitions would otherwise count as in progress.
    shown = read_shown_partitions(context.instance)  # Read first, so that it is never newer than the states.
    states, key_set = list_partition_states(stores.warehouse), set(registered_keys)
    _record_differences(context, [state for state in states if state.partition_key in key_set], shown)
    superseded_keys = [
        key
        for key in shown.keys() - {state.partition_key for state in states}
        if {shown[key].description, shown[key].failure} - {None, SUPERSEDED_DESCRIPTION}
    ]
    erase_descriptions(context.instance, superseded_keys, SUPERSEDED_DESCRIPTION)


def record_new_partitions(context: dg.OpExecutionContext, stores: Stores, after_revision: int) -> None:
    """Materialize the newly registered partitions that have an answer, or need none."""
    states = list_partition_states(stores.warehouse, after_revision)
    _record_differences(context, [state for state in states if not state.failure_reason], {})


def _record_differences(
    context: dg.OpExecutionContext, states: Sequence[PartitionState], shown: Mapping[str, ShownPartition]
) -> None:
    descriptions, failures, unsupported = {}, {}, {}
    for state in states:
        key = state.partition_key
        if (partition := shown.get(key, _MISSING)).is_in_progress:
            continue
        if state.failure_reason:
            failure = describe_failure(state.title, state.failure_reason)
            if not partition.is_failed or partition.failure != failure:
                failures[key] = failure
        elif state.is_complete:
            description = describe_unit(state.title, state.mix, state.model_version)
            if partition.is_failed or partition.description != description:
                descriptions[key] = description
        elif partition.is_failed or partition.description is not None:
            unsupported[key] = partition
    reset_partitions(context.instance, unsupported)
    PartitionRecorder.from_context(context).record_materializations(descriptions)
    if failures:
        recorder = PartitionRecorder.create_failed_run(context.instance, "chunk")
        recorder.record_plan(failures)
        recorder.record_failures(failures)
