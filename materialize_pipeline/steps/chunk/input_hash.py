"""Step 2 of a chunk: look up each unit's input hash among the answers in ClickHouse."""

from materialize_pipeline.steps.chunk.checkpoint import Claim
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.warehouse.answers import AnswerFilter, read_best_answers
from materialize_pipeline.warehouse.client import Warehouse


def find_reusable_answers(
    warehouse: Warehouse, answer_filter: AnswerFilter, claim: Claim
) -> dict[str, PartitionResult]:
    """Return a result, by key, for each claimed or completed unit that has an accepted answer.

    The lookup follows the claim, so it sees everything that the claim's previous holder wrote.
    """
    units = [*claim.claimed, *claim.completed]
    answers = read_best_answers(warehouse, answer_filter, {unit.input_hash for unit in units})
    return {
        unit.partition_key: PartitionResult(
            unit.partition_key, "reused", unit.title, answer.mix, model_version=answer.model_version
        )
        for unit in units
        if (answer := answers.get(unit.input_hash))
    }
