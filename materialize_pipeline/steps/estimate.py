"""The dry run: the requests that the plan of a run would send."""

import uuid
from collections.abc import Iterator
from itertools import batched

from msgspec.structs import replace

from materialize_pipeline.domain.answers import Evidence
from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.domain.window import Window
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.planning.planner import PlanRequest
from materialize_pipeline.planning.snapshot import read_plan
from materialize_pipeline.steps.chunk.llm_categorizer import RequestEstimate, estimate_requests
from materialize_pipeline.steps.chunk.processor import KEYS_PER_BATCH
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import PendingUnit, UnitCounts, count_units
from materialize_pipeline.warehouse.units import read_unit_evidence


async def estimate_run(
    stores: Stores, window: Window, named_sources: tuple[str, ...] = (), *, force: bool
) -> tuple[UnitCounts, RequestEstimate | None]:
    """Return the unit counts of a run that names `named_sources`, and its request estimate if an LLM is configured."""
    run_id = str(uuid.uuid4())
    answer_filter = build_answer_filter(stores, run_id if force else "")
    counts = count_units(stores.warehouse, answer_filter, window, run_id)
    if not answer_filter.is_llm:
        return counts, None
    plan = read_plan(stores, PlanRequest(answer_filter, window, named_sources=named_sources))
    counts, evidence = replace(counts, unfinished=len(plan.units)), _iter_distinct_evidence(stores, plan.units)
    async with stores.open_cache() as cache:
        return counts, await estimate_requests(evidence, settings=stores.settings, cache=cache, force=force)


def _iter_distinct_evidence(stores: Stores, pending_units: list[PendingUnit]) -> Iterator[Evidence]:
    revisions = [parse_revision(unit.partition_key) for unit in sorted(pending_units, key=lambda unit: -unit.priority)]
    seen_hashes = set()
    for batch in batched(revisions, KEYS_PER_BATCH, strict=False):
        for unit in read_unit_evidence(stores.warehouse, batch):
            if unit.input_hash not in seen_hashes:
                seen_hashes.add(unit.input_hash)
                yield unit.evidence
