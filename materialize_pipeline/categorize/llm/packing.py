"""Packs units into requests, within the limits on request size and the token budget."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

from msgspec import Struct, field

from materialize_pipeline.cache.packing import pack_groups
from materialize_pipeline.categorize.llm.budget import TokenBudget
from materialize_pipeline.categorize.llm.prompt import Prompt
from materialize_pipeline.domain.answers import Evidence
from materialize_pipeline.domain.budget import Reservation
from materialize_pipeline.settings import Settings

DEFAULT_OUTPUT_LIMIT = 8192
"""A budget requires a limit on each response. The default is large enough for a model's reasoning tokens."""

_MIN_OUTPUT_TOKENS_PER_UNIT = 120


class Request(Struct, frozen=True):
    """Stored as JSON in `llm_batches.requests`."""

    units: list[Evidence] = field(name="questions")
    output_limit: int | None = None
    is_budget_limited: bool = field(name="squeezed", default=False)
    """The remaining budget lowered `output_limit`, so a truncated response defers its units instead of failing them."""


class PackingOptions(TypedDict):
    """Keyword arguments of both `pack_groups` and `cached_batch_step`."""

    group_size: int
    weight: Callable[[Evidence], int]
    max_weight: int


def build_packing_options(settings: Settings) -> PackingOptions:
    return PackingOptions(
        group_size=settings.llm.units_per_request, weight=_count_characters, max_weight=settings.llm.request_characters
    )


def pack_units(units: Iterable[Evidence], settings: Settings) -> list[list[Evidence]]:
    """Return one group for each request, in input order."""
    return pack_groups(units, **build_packing_options(settings))


async def fit_requests_to_budget(
    groups: Sequence[list[Evidence]], budget: TokenBudget, prompt: Prompt, settings: Settings
) -> tuple[list[Request], Reservation | None]:
    """Reserve tokens for the longest prefix of `groups` whose worst-case token count fits `settings.max_tokens`.

    The last request may have fewer units than its group, and a lower output limit.
    """
    if settings.max_tokens is None:
        return [Request(units) for units in groups], None
    output_limit = settings.llm.max_output_tokens or DEFAULT_OUTPUT_LIMIT

    def calculate_min_tokens(units: list[Evidence]) -> int:
        return prompt.calculate_max_input_tokens(units) + min(output_limit, _MIN_OUTPUT_TOKENS_PER_UNIT * len(units))

    estimates = map(prompt.estimate_usage, groups)
    reservation = await budget.reserve(
        min_tokens=calculate_min_tokens(groups[0][:1]),
        max_tokens=sum(prompt.calculate_max_input_tokens(units) + output_limit for units in groups),
        estimated_tokens=sum(usage.input_tokens + usage.output_tokens for usage in estimates),
    )
    requests, remaining_tokens = [], reservation.token_count if reservation else 0
    for units in groups:
        while units and calculate_min_tokens(units) > remaining_tokens:
            units = units[:-1]
        if not units:
            break
        remaining_tokens -= prompt.calculate_max_input_tokens(units)
        is_budget_limited = remaining_tokens < output_limit
        requests.append(Request(units, min(output_limit, remaining_tokens), is_budget_limited))
        remaining_tokens -= output_limit
    return requests, reservation


def _count_characters(evidence: Evidence) -> int:
    return sum(len(line.text) for line in evidence.lines)
