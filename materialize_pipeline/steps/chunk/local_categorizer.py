"""Step 4 of a chunk, with the local categorizer. It is faster than the cache, so step 3 is skipped."""

from collections.abc import AsyncGenerator, AsyncIterator

from materialize_pipeline.categorize.local.categorizer import LocalCategorizer
from materialize_pipeline.domain.answers import Evidence, Outcome
from materialize_pipeline.settings import Settings

BATCH_SIZE = 500


async def compute_local_answers(
    evidence_stream: AsyncIterator[Evidence], *, settings: Settings, adaptation: str
) -> AsyncGenerator[Outcome]:
    categorizer = LocalCategorizer(settings, adaptation)
    async for batch in _iter_batches(evidence_stream):
        for evidence, answer in zip(batch, categorizer.categorize(batch), strict=True):
            yield Outcome(evidence, answer)


async def _iter_batches(evidence_stream: AsyncIterator[Evidence]) -> AsyncIterator[list[Evidence]]:
    batch: list[Evidence] = []
    async for evidence in evidence_stream:
        batch.append(evidence)
        if len(batch) == BATCH_SIZE:
            yield batch
            batch = []
    if batch:
        yield batch
