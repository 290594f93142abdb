"""The life cycle of provider batches: submission, crash recovery, polling and collection.

A batch is registered in Postgres from before its creation until its answers are cached and its usage is recorded. Any
later run resumes the registered batches, so no crash causes a second submission.
"""

import time
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from materialize_pipeline.categorize.llm.api_key import get_api_key
from materialize_pipeline.categorize.llm.batch_files import count_fitting_requests
from materialize_pipeline.categorize.llm.batch_results import (
    Batch,
    BatchResult,
    classify_batch_responses,
    classify_failed_batch,
)
from materialize_pipeline.categorize.llm.budget import TokenBudget
from materialize_pipeline.categorize.llm.packing import Request, fit_requests_to_budget
from materialize_pipeline.categorize.llm.prompt import Prompt
from materialize_pipeline.domain.answers import Evidence
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.postgres.provider_batches import BatchRegistry, BatchRow
from materialize_pipeline.settings import Settings
from materialize_pipeline.steps.chunk.answer_cache import AnswerCache

if TYPE_CHECKING:
    from materialize_pipeline.categorize.llm.batch_api import BatchApi


class ProviderBatches:
    """The open batches of one model version. Each is identified by the id of its input file."""

    def __init__(
        self, settings: Settings, registry: BatchRegistry, budget: TokenBudget, answer_cache: AnswerCache, run_id: str
    ) -> None:
        self._settings, self._registry, self._budget = settings, registry, budget
        self._answer_cache, self._run_id = answer_cache, run_id
        self._prompt = Prompt(settings)

    @cached_property
    def _api(self) -> BatchApi:
        """Created on first use: a run without batches needs neither the openai SDK nor an API key."""
        from materialize_pipeline.categorize.llm.batch_api import BatchApi

        return BatchApi(self._settings)

    async def aclose(self) -> None:
        if "_api" in vars(self):
            await self._api.close()

    async def collect_ended_batches(self) -> set[str]:
        """Cache the answers of the batches that have ended. Return the input hashes of the remaining batches."""
        batched_hashes = set()
        for file_id, input_hashes in (await self._registry.list_input_hashes()).items():
            if await self.try_collect_batch(file_id) is None:
                batched_hashes.update(input_hashes)
        return batched_hashes

    async def find_open_batch(self, units_by_hash: dict[str, Evidence]) -> str | None:
        """Return the file id of the oldest open batch that contains any of `units_by_hash`."""
        for file_id, input_hashes in (await self._registry.list_input_hashes()).items():
            if not units_by_hash.keys().isdisjoint(input_hashes):
                return file_id
        return None

    async def submit_batch(self, groups: list[list[Evidence]]) -> str | None:
        """Submit the prefix of `groups` that fits the limits. Return the file id, or None if no budget remains."""
        api = self._api  # Validates the API key and URL before tokens are reserved.
        groups = groups[: count_fitting_requests(map(self._prompt.build_body, groups))]
        requests, reservation = await fit_requests_to_budget(groups, self._budget, self._prompt, self._settings)
        if not requests:
            return None
        file_id = await api.upload_requests(
            self._prompt.build_body(request.units, request.output_limit) for request in requests
        )
        async with self._registry.hold_lock():
            await self._registry.insert_batch(
                file_id,
                run_id=self._run_id,
                reservation_id=reservation.id if reservation else None,
                input_hashes=[evidence.input_hash for request in requests for evidence in request.units],
                encoded_requests=msgspec.json.encode(requests),
            )
            await self._registry.set_batch_id(file_id, await api.create_batch(file_id, time.time()))
        return file_id

    async def try_collect_batch(self, file_id: str) -> BatchResult | None:
        """Poll once. Return None if the batch is running, and otherwise store and return its result.

        The result is empty if another worker collected the batch, or if it was never created.
        """
        async with self._registry.hold_lock():
            row = await self._registry.find_batch(file_id)
            if row is None or not (batch_id := row.batch_id or await self._recover_batch_id(row)):
                return BatchResult()
            batch = await self._api.fetch_batch(batch_id)
            if not batch.has_ended:
                return None
            result = await self._fetch_result(batch, file_id)
            await self._answer_cache.store_answers(result.outcomes)
            await self._registry.finish_batch(row, result.usage)
        for obsolete_file_id in (file_id, *batch.result_file_ids):
            await self._api.delete_file(obsolete_file_id)
        return result

    async def _recover_batch_id(self, row: BatchRow) -> str | None:
        """Find the batch of a worker that died before it stored the id. If none was created, delete `row`."""
        if batch_id := await self._api.find_batch_id(row.file_id, row.created_at):
            await self._registry.set_batch_id(row.file_id, batch_id)
        else:
            await self._registry.finish_batch(row, TokenUsage())
            await self._api.delete_file(row.file_id)
        return batch_id

    async def _fetch_result(self, batch: Batch, file_id: str) -> BatchResult:
        requests = msgspec.json.decode(await self._registry.read_requests(file_id), type=list[Request])
        api_key = get_api_key(self._settings)
        if batch.status == "failed":
            return classify_failed_batch(batch, len(requests), api_key)
        responses = await self._api.download_responses(batch)
        return classify_batch_responses(batch, requests, responses, self._prompt, api_key)
