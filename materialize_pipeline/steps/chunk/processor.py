"""Takes any number of partitions through the steps of a chunk, in bounded batches."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from itertools import batched

from msgspec.structs import replace

from materialize_pipeline.categorize.llm.errors import LlmUnavailableError
from materialize_pipeline.domain.answers import Evidence, Failure, Outcome
from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.domain.window import Window
from materialize_pipeline.postgres.checkpoints import Checkpoints
from materialize_pipeline.postgres.connection import Connection
from materialize_pipeline.steps.chunk.checkpoint import claim_keys
from materialize_pipeline.steps.chunk.input_hash import find_reusable_answers
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.steps.chunk.write import finish_checkpoints, write_outcomes
from materialize_pipeline.warehouse.answers import AnswerFilter
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.units import UnitEvidence, list_keys_by_priority

KEYS_PER_BATCH = 1000
FLUSH_INTERVAL_SECONDS = 2
BUSY_RETRY_SECONDS = 0.5
OUTSIDE_WINDOW = "outside the window"

type Categorizer = Callable[[AsyncIterator[Evidence]], AsyncGenerator[Outcome]]
"""Steps 3 and 4: yields one outcome for each distinct evidence, in any order."""


class ChunkProcessor:
    """Reads ahead of the categorizer and writes behind it on one store thread, so that an LLM never waits for a store.

    Only that thread accesses the mutable state while a pass is running.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        connection: Connection,
        answer_filter: AnswerFilter,
        run_id: str,
        on_results: Callable[[list[PartitionResult]], None],
    ) -> None:
        self._warehouse, self._connection = warehouse, connection
        self._checkpoints = Checkpoints(connection, answer_filter.model_version, answer_filter.forced_run_id)
        self._answer_filter, self._run_id, self._on_results = answer_filter, run_id, on_results
        self._store_thread = ThreadPoolExecutor(1, "stores")
        self._in_flight_units: dict[str, list[UnitEvidence]] = {}
        self._results_by_hash: dict[str, PartitionResult] = {}
        self._busy_keys: list[str] = []

    async def run(self, keys: Sequence[str], window: Window, categorizer: Categorizer) -> None:
        with self._store_thread:
            remaining_keys = self._select_keys(keys, window)
            while remaining_keys:
                await self._run_pass(remaining_keys, categorizer)
                remaining_keys, self._busy_keys = self._busy_keys, []
                await asyncio.sleep(BUSY_RETRY_SECONDS if remaining_keys else 0)

    def _select_keys(self, keys: Sequence[str], window: Window) -> list[str]:
        """Return the current keys in `window` by priority, and report the others."""
        requested_keys = set(keys)
        rows = list_keys_by_priority(self._warehouse, set(map(parse_revision, keys)), window)
        is_in_window = {key: is_active for key, is_active in rows if key in requested_keys}
        excluded_keys = [key for key in keys if not is_in_window.get(key)]
        self._on_results(
            [
                PartitionResult(key, "deferred", reason=OUTSIDE_WINDOW)
                if key in is_in_window
                else PartitionResult(key, "skipped")
                for key in excluded_keys
            ]
        )
        return [key for key, is_active in is_in_window.items() if is_active]

    async def _run_pass(self, keys: list[str], categorizer: Categorizer) -> None:
        unwritten: list[Outcome] = []
        flush_requested = asyncio.Event()

        def take_unwritten() -> list[Outcome]:
            nonlocal unwritten
            outcomes, unwritten = unwritten, []
            return outcomes

        async def iter_evidence() -> AsyncIterator[Evidence]:
            for batch in batched(keys, KEYS_PER_BATCH, strict=False):
                for evidence in await asyncio.wrap_future(self._store_thread.submit(self._start_batch, batch)):
                    yield evidence

        async def flush_periodically() -> None:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(flush_requested.wait(), FLUSH_INTERVAL_SECONDS)
                flush_requested.clear()
                await asyncio.shield(asyncio.wrap_future(self._store_thread.submit(self._flush, take_unwritten())))

        flush_task = asyncio.create_task(flush_periodically())
        try:
            async with aclosing(categorizer(iter_evidence())) as outcomes:
                async for outcome in outcomes:
                    unwritten.append(outcome)
                    if flush_task.done():
                        break  # A write failed: request no more answers that could not be stored.
                    if len(unwritten) >= KEYS_PER_BATCH:
                        flush_requested.set()
        except LlmUnavailableError as error:
            self._store_thread.submit(self._fail_in_flight_units, take_unwritten(), str(error)).result()
            raise
        finally:
            if not flush_task.cancel():
                flush_task.result()
            self._store_thread.submit(self._flush, take_unwritten()).result()

    def _start_batch(self, keys: Sequence[str]) -> list[Evidence]:
        """Run steps 1 and 2, and return the evidence that this chunk has not passed to the categorizer yet."""
        claim = claim_keys(self._warehouse, self._checkpoints, keys)
        reused = find_reusable_answers(self._warehouse, self._answer_filter, claim)

        # ClickHouse decides what is answered: a completed checkpoint without an answer is redone in the next pass.
        invalid_keys = [unit.partition_key for unit in claim.completed if unit.partition_key not in reused]
        self._checkpoints.release(invalid_keys)
        self._busy_keys += [*claim.busy_keys, *invalid_keys]

        new_evidence, results = [], []
        for unit in claim.claimed:
            if result := self._results_by_hash.get(unit.input_hash) or reused.get(unit.partition_key):
                results.append(replace(result, key=unit.partition_key, title=unit.title))
            elif unit.input_hash in self._in_flight_units:
                self._in_flight_units[unit.input_hash].append(unit)
            else:
                self._in_flight_units[unit.input_hash] = [unit]
                new_evidence.append(unit.evidence)
        finish_checkpoints(self._checkpoints, results)
        results += [reused[unit.partition_key] for unit in claim.completed if unit.partition_key in reused]
        self._on_results([*results, *claim.skipped])
        return new_evidence

    def _flush(self, outcomes: list[Outcome]) -> None:
        """Run step 5 for every unit whose evidence is among `outcomes`."""
        results_by_hash = write_outcomes(self._warehouse, self._connection, self._answer_filter, self._run_id, outcomes)
        self._results_by_hash |= results_by_hash
        results = [
            replace(result, key=unit.partition_key, title=unit.title)
            for input_hash, result in results_by_hash.items()
            for unit in self._in_flight_units.pop(input_hash)
        ]
        finish_checkpoints(self._checkpoints, results)
        self._on_results(results)

    def _fail_in_flight_units(self, unwritten: list[Outcome], reason: str) -> None:
        self._flush(unwritten)
        self._flush([Outcome(units[0].evidence, Failure(reason)) for units in self._in_flight_units.values()])
