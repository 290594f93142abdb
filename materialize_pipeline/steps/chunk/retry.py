"""Groups the failed units into as few chunks as possible, so that their retry is packed like a first attempt."""

from collections import defaultdict

from msgspec import Struct

from materialize_pipeline.domain.model_versions import get_model_name
from materialize_pipeline.domain.window import Window
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import list_pending_units
from materialize_pipeline.warehouse.partition_states import PartitionState, list_partition_states


class RetryChunk(Struct, frozen=True):
    model: str
    force: bool
    keys: list[str]


def plan_retries(stores: Stores, model: str | None) -> list[RetryChunk]:
    """`model` defaults to the configured LLM, or else to the model with which each unit failed."""
    states_by_model = defaultdict[str, list[PartitionState]](list)
    for state in list_partition_states(stores.warehouse):
        if state.failure_reason:
            states_by_model[model or stores.settings.model or get_model_name(state.failed_model_version)].append(state)
    chunks = []
    for model_name, states in states_by_model.items():
        answer_filter = build_answer_filter(stores.apply_flags(model=model_name))
        pending_keys = {unit.partition_key for unit in list_pending_units(stores.warehouse, answer_filter, Window())}
        keys_by_force = defaultdict[bool, list[str]](list)
        for state in states:
            # A model that has an answer, and failed after it, failed under `force`.
            has_failed = state.failed_model_version == answer_filter.model_version
            keys_by_force[has_failed and state.partition_key not in pending_keys].append(state.partition_key)
        chunks += [RetryChunk(model_name, force, keys) for force, keys in keys_by_force.items()]
    return chunks
