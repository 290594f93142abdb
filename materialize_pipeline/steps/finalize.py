"""The step behind `work_unit_membership`: project membership from the stored answers, with no LLM."""

from msgspec import Struct

from materialize_pipeline.postgres.locks import LockKind, hold_lock
from materialize_pipeline.steps.usage import copy_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse import membership
from materialize_pipeline.warehouse.chunks import ChunkRow, list_chunks_since
from materialize_pipeline.warehouse.state import MembershipMarker, get_next_version


class FinalizeResult(Struct, frozen=True):
    unit_count: int
    item_count: int
    chunks: list[ChunkRow]
    """The chunks that finished since the previous generation."""


def finalize_membership(stores: Stores) -> FinalizeResult:
    warehouse = stores.warehouse
    with hold_lock(stores.postgres_url, LockKind.MEMBERSHIP):
        copy_usage(stores)
        previous_marker, inputs_digest = MembershipMarker.read(warehouse), membership.hash_membership_inputs(warehouse)
        chunks = list_chunks_since(warehouse, previous_marker.chunks_until)
        finish_times = [round(chunk.finished_at.timestamp() * 1000) for chunk in chunks if chunk.finished_at]
        old_generations = membership.list_generations(warehouse)
        generation = get_next_version(max([previous_marker.generation, *old_generations]))
        unit_count, item_count = membership.write_generation(warehouse, generation)
        MembershipMarker(generation, inputs_digest, max([previous_marker.chunks_until, *finish_times])).write(warehouse)
        for old_generation in old_generations:
            # A query that started before the new marker can still be reading the previous generation.
            if old_generation != previous_marker.generation:
                membership.drop_generation(warehouse, old_generation)
    return FinalizeResult(unit_count, item_count, chunks)
