"""Runs a chunk with the configured categorizer, and records its statistics."""

import uuid
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct

from materialize_pipeline.cache import PostgresCache
from materialize_pipeline.domain.answers import Evidence, Outcome
from materialize_pipeline.domain.window import Window
from materialize_pipeline.planning.categorizers import build_answer_filter, read_adaptation
from materialize_pipeline.planning.spending import EXPLANATIONS
from materialize_pipeline.steps.chunk.interrupts import run_until_interrupted
from materialize_pipeline.steps.chunk.llm_categorizer import request_llm_answers
from materialize_pipeline.steps.chunk.processor import Categorizer, ChunkProcessor
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.steps.chunk.spending import limit_spending
from materialize_pipeline.steps.usage import copy_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.chunks import ChunkRow, insert_chunk


class ChunkRequest(Struct, frozen=True):
    """The parameters that all chunks of a logical run share."""

    run_id: str
    window: Window = Window()
    force: bool = False


def run_chunk(
    stores: Stores,
    keys: Sequence[str],
    request: ChunkRequest,
    open_cache: Callable[[], PostgresCache],
    on_results: Callable[[list[PartitionResult]], None],
) -> ChunkRow:
    adaptation = "" if stores.settings.model else read_adaptation(stores)
    answer_filter = build_answer_filter(stores, request.run_id if request.force else "", adaptation)
    categorizer: Categorizer
    if answer_filter.is_llm:
        categorizer = partial(_categorize_with_llm, stores, request, open_cache)
    else:
        from materialize_pipeline.steps.chunk.local_categorizer import compute_local_answers  # Imports NumPy.

        categorizer = partial(compute_local_answers, settings=stores.settings, adaptation=adaptation)
    status_counts = Counter[str]()

    def count_results(results: list[PartitionResult]) -> None:
        if results:
            status_counts.update(result.status for result in results)
            on_results(results)

    chunk_id = uuid.uuid4().hex
    insert_chunk(stores.warehouse, ChunkRow(chunk_id, request.run_id))
    try:
        with (
            limit_spending(stores, keys, answer_filter, request.run_id, request.window) as wait_reasons,
            stores.connect() as connection,
        ):
            count_results(
                [PartitionResult(key, "deferred", reason=EXPLANATIONS[reason]) for key, reason in wait_reasons.items()]
            )
            allowed_keys = [key for key in keys if key not in wait_reasons]
            processor = ChunkProcessor(stores.warehouse, connection, answer_filter, request.run_id, count_results)
            run_until_interrupted(processor.run(allowed_keys, request.window, categorizer))
    finally:
        if answer_filter.is_llm:
            copy_usage(stores)
        statistics = ChunkRow(chunk_id, request.run_id, datetime.now(UTC), **status_counts)
        insert_chunk(stores.warehouse, statistics)
    return statistics


async def _categorize_with_llm(
    stores: Stores,
    request: ChunkRequest,
    open_cache: Callable[[], PostgresCache],
    evidence_stream: AsyncIterator[Evidence],
) -> AsyncGenerator[Outcome]:
    async with open_cache() as cache:
        outcomes = request_llm_answers(
            evidence_stream,
            settings=stores.settings,
            cache=cache,
            postgres_url=stores.postgres_url,
            run_id=request.run_id,
            force=request.force,
        )
        async with aclosing(outcomes):
            async for outcome in outcomes:
                yield outcome
