"""Formatting that several outputs share."""

from collections.abc import Iterable, Mapping

import click

from materialize_pipeline.categorize.llm.cost import calculate_cost
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.settings import Settings
from materialize_pipeline.text import format_count

LOCAL_CATEGORIZER_LABEL = "the local categorizer (no LLM)"
ROUNDING_EPSILON = 1e-11
"""Makes halves round up regardless of floating-point summation order, as in the HTML report."""


def format_percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share + ROUNDING_EPSILON:.1%}"


def format_points(change: float) -> str:
    """Format a change of share as signed percentage points."""
    magnitude = f"{100 * (abs(change) + ROUNDING_EPSILON):.1f}"
    return f"{'+' if change > 0 else '-'}{magnitude}" if float(magnitude) else magnitude


def sort_by_share(mix: Mapping[str, float]) -> list[tuple[str, float]]:
    """Return the entries by descending share, then by name."""
    return sorted(mix.items(), key=lambda entry: (-entry[1], entry[0]))


def format_usage(usage: TokenUsage, settings: Settings) -> str:
    cost = calculate_cost(usage.input_tokens, usage.output_tokens, settings)
    requests = format_count(usage.requests, "LLM request")
    text = f"{requests}, {usage.input_tokens:,} input and {usage.output_tokens:,} output tokens"
    return text if cost is None else f"{text}, costing {cost:,.{2 if cost >= 1 else 4}f} at your prices"


def build_usage_fields(usage: TokenUsage, settings: Settings) -> dict[str, float | None]:
    """Return the usage keys of `run --json`."""
    return {
        "llm_requests": usage.requests,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cost": calculate_cost(usage.input_tokens, usage.output_tokens, settings),
    }


def render_sections(sections: Iterable[tuple[str, list[str]]]) -> str:
    """Render each non-empty section as a bold heading and its indented lines."""
    return "\n\n".join("\n  ".join([click.style(heading, bold=True), *lines]) for heading, lines in sections if lines)
