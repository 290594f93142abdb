"""Steps 3 and 4 of a chunk: read each answer from the cache, or request it from the LLM and cache it on arrival."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING

from msgspec import Struct

from materialize_pipeline.cache import CacheStore, Document
from materialize_pipeline.categorize.llm.budget import TokenBudget
from materialize_pipeline.categorize.llm.packing import pack_units
from materialize_pipeline.categorize.llm.prompt import Prompt
from materialize_pipeline.domain.answers import Answer, Evidence, Failure, Outcome
from materialize_pipeline.domain.budget import is_unattended
from materialize_pipeline.postgres.budget import PostgresBudgetStore
from materialize_pipeline.postgres.connection import connect_async
from materialize_pipeline.postgres.provider_batches import BatchRegistry
from materialize_pipeline.postgres.slots import SharedSlots
from materialize_pipeline.settings import Settings
from materialize_pipeline.steps.chunk.answer_cache import AnswerCache, decode_answer
from materialize_pipeline.steps.chunk.batch_categorizer import BatchCategorizer
from materialize_pipeline.steps.chunk.provider_batches import ProviderBatches

if TYPE_CHECKING:
    from materialize_pipeline.categorize.llm.client import LlmClient


async def request_llm_answers(
    units: AsyncIterable[Evidence],
    *,
    settings: Settings,
    cache: CacheStore,
    postgres_url: str,
    run_id: str,
    force: bool,
) -> AsyncGenerator[Outcome]:
    """Yield one outcome for each of `units`, as it arrives. Iterate inside `contextlib.aclosing`.

    `units` must be distinct and in priority order, and must not wait for outcomes: a request is sent only when it
    is full or the stream has ended. `run_id` identifies the logical run, whose chunks and workers share one budget.

    If no request can succeed, yield the outcomes that arrived and then raise `LlmUnavailableError`.
    """
    if is_unattended(run_id) and settings.max_tokens is None:
        settings = settings.apply_flags(max_tokens=sys.maxsize)  # Only a run with a budget reserves tokens.
    answer_cache = AnswerCache(cache, settings, run_id, force)
    async with connect_async(postgres_url) as connection:
        budget = TokenBudget(await PostgresBudgetStore.create(connection, settings, run_id))
        registry = BatchRegistry(connection, settings.model, answer_cache.model_version)
        async with aclosing(ProviderBatches(settings, registry, budget, answer_cache, run_id)) as batches:
            batched_hashes = await batches.collect_ended_batches()
            categorizer = (
                BatchCategorizer(settings, batches, answer_cache)
                if settings.llm.batch
                else _DirectCategorizer(
                    settings, budget, SharedSlots(connection, settings.concurrency), answer_cache, batched_hashes
                )
            )
            async with aclosing(categorizer.categorize(units)) as outcomes:
                async for outcome in outcomes:
                    yield outcome


class _DirectCategorizer:
    """Requests cache misses through Chat Completions. Units in `batched_hashes` are deferred to their open batch."""

    def __init__(
        self,
        settings: Settings,
        budget: TokenBudget,
        slots: SharedSlots,
        answer_cache: AnswerCache,
        batched_hashes: set[str],
    ) -> None:
        self._settings, self._budget, self._slots = settings, budget, slots
        self._answer_cache, self._batched_hashes = answer_cache, batched_hashes
        self._failures_by_hash: dict[str, Failure] = {}
        self._exit_stack, self._client_lock = AsyncExitStack(), asyncio.Lock()
        self._client: LlmClient | None = None

    async def categorize(self, units: AsyncIterable[Evidence]) -> AsyncGenerator[Outcome]:
        async with self._exit_stack, aclosing(self._answer_cache.run_step(units, self._request_answers)) as results:
            async for result in results:
                if result.documents:
                    yield Outcome(result.item, decode_answer(result.documents), result.cached)
                else:
                    yield Outcome(result.item, self._failures_by_hash.pop(result.item.input_hash, None))

    async def _request_answers(self, group: list[Evidence]) -> AsyncGenerator[tuple[Evidence, list[Document]]]:
        for evidence in group:
            if not evidence.lines:
                yield evidence, self._answer_cache.encode_answer(evidence, Answer({}))
        if units := [unit for unit in group if unit.lines and unit.input_hash not in self._batched_hashes]:
            client = await self._ensure_client()
            async with aclosing(client.request_answers(units)) as outcomes:
                async for outcome in outcomes:
                    if isinstance(outcome.result, Answer):
                        yield outcome.evidence, self._answer_cache.encode_answer(outcome.evidence, outcome.result)
                    elif outcome.result:
                        self._failures_by_hash[outcome.evidence.input_hash] = outcome.result

    async def _ensure_client(self) -> LlmClient:
        """Create the client on first use: a run without cache misses needs neither the openai SDK nor an API key."""
        async with self._client_lock:
            if self._client is None:
                from materialize_pipeline.categorize.llm.client import LlmClient

                client = LlmClient(self._settings, self._budget, self._slots)
                await self._exit_stack.enter_async_context(self._slots)
                self._client = await self._exit_stack.enter_async_context(client)
            return self._client


class RequestEstimate(Struct, frozen=True):
    """The requests that a run would send. The token counts are estimates, excluding retries and reasoning tokens."""

    units: int
    cached: int
    requests: int
    input_tokens: int
    output_tokens: int
    _groups: list[list[Evidence]]
    _prompt: Prompt

    def iter_bodies(self) -> Iterator[str]:
        """Yield each request's JSON body, without the output limit that a budget would add."""
        return (self._prompt.build_body(group).decode() for group in self._groups)


async def estimate_requests(
    units: Iterable[Evidence], *, settings: Settings, cache: CacheStore, force: bool
) -> RequestEstimate:
    """Pack the cache misses as a run would. This sends no request and needs no API key."""
    async with aclosing(AnswerCache(cache, settings, "", force).look_up_answers(units)) as stream:
        results = [result async for result in stream]
    prompt = Prompt(settings)
    groups = pack_units((result.item for result in results if not result.cached and result.item.lines), settings)
    usages = [prompt.estimate_usage(group) for group in groups]
    return RequestEstimate(
        units=len(results),
        cached=sum(result.cached for result in results),
        requests=len(groups),
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        _groups=groups,
        _prompt=prompt,
    )
