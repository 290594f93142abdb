"""One dynamic partition for each work unit: the definition, key registration and ranges."""

from collections.abc import Sequence

import dagster as dg

from materialize_pipeline.domain.partition_keys import build_key_ranges, parse_revision
from materialize_pipeline.domain.window import Window
from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.orchestration.reconciliation import record_new_partitions
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import AnswerFilter, PendingUnit, list_pending_units
from materialize_pipeline.warehouse.state import Registration
from materialize_pipeline.warehouse.units import get_high_water_marks, list_current_keys

PARTITIONS_NAME = "work_units"

work_units = dg.DynamicPartitionsDefinition(name=PARTITIONS_NAME)


def list_registered_keys(instance: dg.DagsterInstance) -> Sequence[str]:
    return instance.get_dynamic_partitions(PARTITIONS_NAME)


def list_pending_keys(stores: Stores, answer_filter: AnswerFilter) -> set[str]:
    return {unit.partition_key for unit in list_pending_units(stores.warehouse, answer_filter, Window())}


def build_range_tags(first_key: str, last_key: str) -> dict[str, str]:
    return {"dagster/asset_partition_range_start": first_key, "dagster/asset_partition_range_end": last_key}


def get_key_range(run: dg.DagsterRun) -> tuple[str, str] | None:
    """Return the first and the last key of a chunk, or None for any other run."""
    key = run.tags.get("dagster/partition")
    first_key, last_key = (run.tags.get(f"dagster/asset_partition_range_{end}", key) for end in ("start", "end"))
    return (first_key, last_key) if first_key and last_key else None


def build_chunk_tags(instance: dg.DagsterInstance, units: list[PendingUnit], chunk_size: int) -> list[dict[str, str]]:
    """Return the range tags of the chunk runs that cover `units`, highest priority first."""
    priorities = {unit.partition_key: unit.priority for unit in units}
    return [
        build_range_tags(*bounds) for bounds in build_key_ranges(list_registered_keys(instance), priorities, chunk_size)
    ]


def validate_keys(stores: Stores, keys: Sequence[str]) -> None:
    """Reject a reversed range, and the keys of another ClickHouse. Both would otherwise succeed without any work."""
    if not keys:
        raise InputError("The range holds no partition. Name the earlier key first: the one with the lower ~number.")
    if min(map(parse_revision, keys)) > get_high_water_marks(stores.warehouse).revision:
        raise PipelineError(
            "ClickHouse holds no work unit for these partitions. Give every worker the same "
            "MATERIALIZE_CLICKHOUSE_URL, or run `materialize-pipeline run` if its data was lost."
        )


def load_registered_keys(instance: dg.DagsterInstance, stores: Stores) -> Sequence[str]:
    """Return the registered keys. If there are none, as after the loss of Postgres, reset the registration marker."""
    keys = list_registered_keys(instance)
    if not keys and Registration.read(stores.warehouse).revision:
        Registration().write(stores.warehouse)
    return keys


def find_retired_pending_units(
    stores: Stores, registered_keys: Sequence[str], answer_filter: AnswerFilter, window: Window
) -> set[str]:
    """Return the ids of the pending units whose keys are retired. Keys are never reused, so they need new ones."""
    registered_revision, key_set = Registration.read(stores.warehouse).revision, set(registered_keys)
    return {
        unit.work_unit_id
        for unit in list_pending_units(stores.warehouse, answer_filter, window)
        if unit.partition_key not in key_set and parse_revision(unit.partition_key) <= registered_revision
    }


def register_new_keys(context: dg.AssetExecutionContext, stores: Stores) -> int:
    """Append the new keys, and return their count. Those that have an answer are recorded as materialized."""
    registered_revision = Registration.read(stores.warehouse).revision
    if keys := list_current_keys(stores.warehouse, registered_revision):
        context.instance.add_dynamic_partitions(PARTITIONS_NAME, keys)
        record_new_partitions(context.op_execution_context, stores, registered_revision)
        Registration(parse_revision(keys[-1])).write(stores.warehouse)
    return len(keys)
