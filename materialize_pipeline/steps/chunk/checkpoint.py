"""Step 1 of a chunk: claim a batch of keys in Postgres."""

from collections.abc import Sequence

from msgspec import Struct

from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.postgres.checkpoints import Checkpoints
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.units import UnitEvidence, read_unit_evidence


class Claim(Struct):
    """The keys of a batch by checkpoint state. Units are in order of priority."""

    claimed: list[UnitEvidence] = []
    completed: list[UnitEvidence] = []
    busy_keys: list[str] = []
    """Another worker has claimed the key, or its input hash."""
    skipped: list[PartitionResult] = []
    """The key is superseded, or its unit needs no categorizer."""


def claim_keys(warehouse: Warehouse, checkpoints: Checkpoints, keys: Sequence[str]) -> Claim:
    units = {unit.partition_key: unit for unit in read_unit_evidence(warehouse, set(map(parse_revision, keys)))}
    input_hashes = {key: unit.input_hash for key, unit in units.items() if unit.needs_categorizer}
    claimed_keys, completed_keys = checkpoints.claim(input_hashes)
    claim = Claim(skipped=[PartitionResult(key, "skipped") for key in keys if key not in units])
    for key, unit in units.items():
        if not unit.needs_categorizer:
            claim.skipped.append(PartitionResult(key, "skipped", unit.title, unit.decided_mix))
        elif key in claimed_keys:
            claim.claimed.append(unit)
        elif key in completed_keys:
            claim.completed.append(unit)
        else:
            claim.busy_keys.append(key)
    return claim
