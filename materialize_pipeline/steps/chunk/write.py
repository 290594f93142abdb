"""Step 5 of a chunk: store the answers first, so that a completed checkpoint always has its answer."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zlib import crc32

from materialize_pipeline.domain.answers import Answer, Failure, Outcome, StoredAnswer
from materialize_pipeline.domain.taxonomy import sum_by_theme
from materialize_pipeline.postgres.answers import upsert_answers
from materialize_pipeline.postgres.checkpoints import Checkpoints
from materialize_pipeline.postgres.connection import Connection
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.warehouse.answers import (
    AnswerFilter,
    FailureRow,
    find_hashes_with_mix,
    get_next_sequence,
    insert_results,
)
from materialize_pipeline.warehouse.client import Warehouse

ERASURE_REASON = "The forced answer was unclear, so the earlier mix is kept."


def write_outcomes(
    warehouse: Warehouse, connection: Connection, answer_filter: AnswerFilter, run_id: str, outcomes: Sequence[Outcome]
) -> dict[str, PartitionResult]:
    """Store answers and failures. Return each outcome's result by input hash, without a key or a title."""
    if not outcomes:
        return {}
    if answer_filter.forced_run_id:
        outcomes = _reject_erasures(warehouse, answer_filter, outcomes)
    sequence = get_next_sequence(warehouse)
    now, model_version = datetime.now(UTC), answer_filter.model_version
    answer_rows, failure_rows, results = [], [], {}
    for outcome in outcomes:
        input_hash, lines = outcome.evidence.input_hash, outcome.evidence.lines
        match outcome.result:
            case Answer(mix, cited):
                # Under `force`, the cache returns only the answers of this run.
                is_from_this_run = not outcome.cached or bool(answer_filter.forced_run_id)
                results[input_hash] = PartitionResult(
                    "", "categorized" if is_from_this_run else "reused", mix=mix, model_version=model_version
                )
                answer_rows.append(
                    StoredAnswer(
                        input_hash=input_hash,
                        model_version=model_version,
                        is_llm=answer_filter.is_llm,
                        taxonomy=answer_filter.taxonomy,
                        mix=dict(sorted(mix.items())),
                        themes=sum_by_theme(mix),
                        quote_checksums=list(dict.fromkeys(crc32(lines[index].text.encode()) for index in cited)),
                        run_id=run_id if is_from_this_run else "",
                        computed_at=now,
                        sequence=sequence,
                    )
                )
            case Failure(reason):
                reason = reason or "No reason was given."
                results[input_hash] = PartitionResult("", "failed", reason=reason)
                failure_rows.append(FailureRow(input_hash, model_version, reason, run_id, now, sequence))
            case None:
                results[input_hash] = PartitionResult("", "deferred")
    insert_results(warehouse, answer_rows, failure_rows)
    if answer_filter.is_llm:
        upsert_answers(connection, answer_rows)
    return results


def finish_checkpoints(checkpoints: Checkpoints, results: Sequence[PartitionResult]) -> None:
    checkpoints.finish({result.key: result.reason for result in results if result.status != "deferred"})
    checkpoints.release([result.key for result in results if result.status == "deferred"])


def _reject_erasures(warehouse: Warehouse, answer_filter: AnswerFilter, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Turn each unclear answer that would replace a stored mix into a failure."""
    unclear_hashes = {
        outcome.evidence.input_hash
        for outcome in outcomes
        if isinstance(outcome.result, Answer) and not outcome.result.mix
    }
    erased_hashes = find_hashes_with_mix(warehouse, answer_filter.taxonomy, unclear_hashes) if unclear_hashes else ()
    return [
        Outcome(outcome.evidence, Failure(ERASURE_REASON)) if outcome.evidence.input_hash in erased_hashes else outcome
        for outcome in outcomes
    ]
