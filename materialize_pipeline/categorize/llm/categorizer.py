"""The standalone LLM categorizer, which uses neither the cache nor Postgres."""

import asyncio
from collections.abc import Sequence

from materialize_pipeline.categorize.llm.budget import InMemoryBudgetStore, TokenBudget
from materialize_pipeline.categorize.llm.client import LlmClient
from materialize_pipeline.categorize.llm.packing import pack_units
from materialize_pipeline.domain.answers import Answer, Evidence, Failure
from materialize_pipeline.settings import Settings

BUDGET_EXHAUSTED = Failure("the token budget was exhausted")


async def categorize_with_llm(
    evidence: Sequence[Evidence], settings: Settings
) -> tuple[list[Answer | Failure], int, int]:
    """Return the results in the order of `evidence`, and the input and output tokens. Duplicates are sent once."""
    distinct_units = {unit.input_hash: unit for unit in evidence}.values()
    results_by_hash: dict[str, Answer | Failure] = {
        unit.input_hash: Answer({}) for unit in distinct_units if not unit.lines
    }
    groups = iter(pack_units((unit for unit in distinct_units if unit.lines), settings))
    store = InMemoryBudgetStore(settings.max_tokens or 0)

    async def process_groups(client: LlmClient) -> None:
        for units in groups:
            async for outcome in client.request_answers(units):
                results_by_hash[outcome.evidence.input_hash] = outcome.result or BUDGET_EXHAUSTED

    async with LlmClient(settings, TokenBudget(store), asyncio.Semaphore(settings.concurrency)) as client:
        workers = [process_groups(client) for _ in range(settings.concurrency)]
        for error in await asyncio.gather(*workers, return_exceptions=True):
            if error:
                raise error
    return [results_by_hash[unit.input_hash] for unit in evidence], store.input_tokens, store.output_tokens
