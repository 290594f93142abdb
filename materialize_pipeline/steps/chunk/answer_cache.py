"""The LLM's answers in the cache: one bucket for each model version and input hash."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from operator import attrgetter

import msgspec

from materialize_pipeline.cache import CacheStore, ComputeGroup, Document, StepResult, bucket_id, cached_batch_step
from materialize_pipeline.categorize.llm.packing import build_packing_options
from materialize_pipeline.categorize.llm.version import get_llm_version
from materialize_pipeline.domain.answers import Answer, Evidence, Outcome
from materialize_pipeline.settings import Settings

STEP_NAME = "categorize"
"""Part of each stored bucket id."""

type EvidenceStream = Iterable[Evidence] | AsyncIterable[Evidence]


class AnswerCache:
    """One run's view of the cache. With `force`, only answers that `run_id` stored are hits."""

    def __init__(self, cache: CacheStore, settings: Settings, run_id: str, force: bool) -> None:
        self.model_version = get_llm_version(settings)
        self._cache, self._settings, self._run_id, self._force = cache, settings, run_id, force

    def run_step(self, units: EvidenceStream, compute: ComputeGroup[Evidence]) -> AsyncGenerator[StepResult[Evidence]]:
        """Yield each unit's documents. `compute` receives the misses, in groups of one request."""
        return cached_batch_step(
            self._cache,
            STEP_NAME,
            self.model_version,
            units,
            compute,
            key=attrgetter("input_hash"),
            concurrency=self._settings.concurrency,
            accept=self._is_reusable,
            **build_packing_options(self._settings),
        )

    def look_up_answers(self, units: EvidenceStream) -> AsyncGenerator[StepResult[Evidence]]:
        """Run the step without computing. Misses have no documents, and are yielded in input order."""

        async def skip_group(group: list[Evidence]) -> AsyncGenerator[tuple[Evidence, None]]:
            for evidence in group:
                yield evidence, None

        return self.run_step(units, skip_group)

    async def store_answers(self, outcomes: Iterable[Outcome]) -> None:
        """Store the results of `outcomes` that are answers."""
        documents_by_bucket = {}
        for outcome in outcomes:
            if isinstance(outcome.result, Answer):
                bucket = bucket_id(STEP_NAME, self.model_version, outcome.evidence.input_hash)
                documents_by_bucket[bucket] = self.encode_answer(outcome.evidence, outcome.result)
        await self._cache.put_documents_many(documents_by_bucket)

    def encode_answer(self, evidence: Evidence, answer: Answer) -> list[Document]:
        payload = {"mix": answer.mix, "cited": answer.cited, "run_id": self._run_id}
        return [Document(id="answer", source_id=evidence.input_hash, payload=payload)]

    def _is_reusable(self, documents: list[Document]) -> bool:
        return bool(documents) and (not self._force or documents[0].payload["run_id"] == self._run_id)


def decode_answer(documents: list[Document]) -> Answer:
    return msgspec.convert(documents[0].payload, Answer)
