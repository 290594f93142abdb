"""Converts token counts to cost."""

from materialize_pipeline.settings import Settings


def calculate_cost(input_tokens: int, output_tokens: int, settings: Settings) -> float | None:
    """Return the cost in the currency of the configured prices, or None if no price is set."""
    llm = settings.llm
    if llm.input_price is None and llm.output_price is None:
        return None
    return (input_tokens * (llm.input_price or 0) + output_tokens * (llm.output_price or 0)) / 1_000_000
