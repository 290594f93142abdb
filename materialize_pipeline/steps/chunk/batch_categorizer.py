"""Requests cache misses through the Batch API, one batch at a time, and retries failed units in the next batch."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing

from materialize_pipeline.categorize.llm.batch_results import BatchResult
from materialize_pipeline.categorize.llm.packing import pack_units
from materialize_pipeline.domain.answers import Answer, Evidence, Failure, Outcome
from materialize_pipeline.settings import Settings
from materialize_pipeline.steps.chunk.answer_cache import AnswerCache, decode_answer
from materialize_pipeline.steps.chunk.provider_batches import ProviderBatches

MAX_BATCH_ATTEMPTS = 3
"""A unit fails after this many batches without a completion for it."""


class BatchCategorizer:
    def __init__(self, settings: Settings, batches: ProviderBatches, answer_cache: AnswerCache) -> None:
        self._settings, self._batches, self._answer_cache = settings, batches, answer_cache
        self._pending_by_hash: dict[str, Evidence] = {}
        self._isolated_hashes: set[str] = set()
        """Units that are retried in a request of their own, after an invalid answer or a rejection."""
        self._attempt_counts = Counter[str]()
        self._max_requests: int | None = None

    async def categorize(self, units: AsyncIterable[Evidence]) -> AsyncGenerator[Outcome]:
        async with aclosing(self._answer_cache.look_up_answers(units)) as results:
            async for result in results:
                if result.documents or not result.item.lines:
                    answer = decode_answer(result.documents) if result.documents else Answer({})
                    yield Outcome(result.item, answer, result.cached)
                else:
                    self._pending_by_hash[result.item.input_hash] = result.item
        while self._pending_by_hash:
            # Read the registry before the cache: a batch that another worker collects meanwhile is in one of the two.
            file_id = await self._batches.find_open_batch(self._pending_by_hash)
            for outcome in await self._pop_cached_outcomes():
                yield outcome
            if not self._pending_by_hash or not (file_id := file_id or await self._submit_pending_units()):
                break
            while (batch_result := await self._batches.try_collect_batch(file_id)) is None:
                await asyncio.sleep(self._settings.llm.batch_poll_seconds)
            for outcome in self._pop_final_outcomes(batch_result):
                yield outcome
            if batch_result.fatal_error:
                raise batch_result.fatal_error
            self._max_requests = batch_result.oversized_request_count // 2 or self._max_requests
        for evidence in self._pending_by_hash.values():
            yield Outcome(evidence, None)

    async def _submit_pending_units(self) -> str | None:
        units = self._pending_by_hash.values()
        groups = [[unit] for unit in units if unit.input_hash in self._isolated_hashes]
        groups += pack_units((unit for unit in units if unit.input_hash not in self._isolated_hashes), self._settings)
        return await self._batches.submit_batch(groups[: self._max_requests])

    async def _pop_cached_outcomes(self) -> list[Outcome]:
        return [
            Outcome(self._pending_by_hash.pop(result.item.input_hash), decode_answer(result.documents), cached=True)
            async for result in self._answer_cache.look_up_answers(list(self._pending_by_hash.values()))
            if result.documents
        ]

    def _pop_final_outcomes(self, batch_result: BatchResult) -> list[Outcome]:
        """Return the final outcomes of pending units. Units that will be retried stay pending."""
        final_outcomes = []
        for outcome in batch_result.outcomes:
            if isinstance(outcome.result, Failure) and outcome.evidence.input_hash not in self._isolated_hashes:
                self._isolated_hashes.add(outcome.evidence.input_hash)
            else:
                final_outcomes.append(outcome)
        for outcome in batch_result.transient_failures:
            self._attempt_counts[outcome.evidence.input_hash] += 1
            if batch_result.is_cancelled or self._attempt_counts[outcome.evidence.input_hash] >= MAX_BATCH_ATTEMPTS:
                final_outcomes.append(outcome)
        return [outcome for outcome in final_outcomes if self._pending_by_hash.pop(outcome.evidence.input_hash, None)]
