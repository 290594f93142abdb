"""Runs the configured categorizer on a labelled set and scores it. Nothing is read from or written to a store."""

import asyncio

from msgspec import Struct

from materialize_pipeline.categorize.labelled import LabelledSet
from materialize_pipeline.categorize.llm.cost import calculate_cost
from materialize_pipeline.categorize.metrics import Scores, score_results
from materialize_pipeline.domain.answers import Failure
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.settings import Settings


class Evaluation(Struct, frozen=True):
    categorizer_name: str
    scores: Scores
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None for the local categorizer, or if no price is set."""
    first_failure: Failure | None = None


def evaluate_categorizer(labelled_set: LabelledSet, settings: Settings, adaptation: str = "") -> Evaluation:
    """Evaluate `settings.model` if it is set, and otherwise the local categorizer with `adaptation`."""
    if settings.model:
        return _evaluate_llm(labelled_set, settings)

    from materialize_pipeline.categorize.local.categorizer import LocalCategorizer  # Imports NumPy.

    answers = LocalCategorizer(settings, adaptation).categorize(labelled_set.evidence)
    return Evaluation("local, adapted" if adaptation else "local, as shipped", score_results(labelled_set, answers))


def _evaluate_llm(labelled_set: LabelledSet, settings: Settings) -> Evaluation:
    from materialize_pipeline.categorize.llm.categorizer import categorize_with_llm  # Imports openai.

    results, input_tokens, output_tokens = asyncio.run(categorize_with_llm(labelled_set.evidence, settings))
    failures = [result for result in results if isinstance(result, Failure)]
    if len(failures) == len(results):
        raise PipelineError(f"All {len(results):,} items failed. First failure: {failures[0].reason}")
    return Evaluation(
        categorizer_name=f"{settings.model}, up to {settings.llm.units_per_request} a request",
        scores=score_results(labelled_set, results),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=calculate_cost(input_tokens, output_tokens, settings),
        first_failure=failures[0] if failures else None,
    )
