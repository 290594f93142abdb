"""Parses a chat completion and classifies it by unit. One invalid answer does not invalidate the others."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec
from msgspec import Struct

from materialize_pipeline.categorize.llm.api_key import sanitize_server_text
from materialize_pipeline.categorize.llm.errors import RequestError
from materialize_pipeline.categorize.llm.packing import Request
from materialize_pipeline.categorize.llm.prompt import MAX_CITED_LINES, Prompt
from materialize_pipeline.domain.answers import Answer, Failure, Outcome
from materialize_pipeline.domain.taxonomy import Taxonomy
from materialize_pipeline.domain.usage import TokenUsage

_MAX_DECODED_ANSWERS = 200
"""Bounds the work on a model's repetition loop. A request has at most 50 units."""

_ANSWER_START = re.compile(r'\{\s*"(?:unit|lines|mix)"')
_JSON_DECODER = json.JSONDecoder()


class CompletionUsage(Struct, frozen=True):
    prompt_tokens: int
    completion_tokens: int = 0


class Message(Struct, frozen=True):
    content: str | None = None
    refusal: str | None = None


class Choice(Struct, frozen=True):
    message: Message = Message()
    finish_reason: str | None = None


class Completion(Struct, frozen=True):
    choices: list[Choice]
    usage: CompletionUsage | None = None

    @property
    def is_truncated(self) -> bool:
        return any(choice.finish_reason == "length" for choice in self.choices)


class _CategoryShare(Struct, frozen=True):
    category: str
    weight: float


class _UnitAnswer(Struct, frozen=True):
    unit: int
    lines: list[int]
    mix: list[_CategoryShare]


def parse_completion(body: bytes, api_key: str) -> Completion:
    try:
        return msgspec.json.decode(body, type=Completion)
    except ValueError:
        excerpt = sanitize_server_text(body[:2000].decode(errors="replace"), api_key)
        raise RequestError("server_error", f"the response is not a chat completion: {excerpt}") from None


def get_token_usage(completion: Completion, request: Request, prompt: Prompt) -> TokenUsage:
    """Return the usage that the server reported, or an estimate if it reported none."""
    if usage := completion.usage:
        return TokenUsage(1, usage.prompt_tokens, usage.completion_tokens)
    return prompt.estimate_usage(request.units)


def classify_completion(completion: Completion, request: Request, taxonomy: Taxonomy, api_key: str) -> list[Outcome]:
    """Return an outcome for each of `request.units`, in order.

    A unit without a valid answer fails, or is deferred if the token budget caused the completion's truncation.
    """
    choice = completion.choices[0] if completion.choices else Choice()
    is_truncated_by_budget = request.is_budget_limited and completion.is_truncated
    answers_by_unit_number = defaultdict(list)
    for answer in _iter_decodable_answers(choice.message.content or ""):
        answers_by_unit_number[answer.unit].append(answer)
    outcomes, first_line_number = [], 1
    for unit_number, evidence in enumerate(request.units, 1):
        line_numbers = range(first_line_number, first_line_number + len(evidence.lines))
        match answers_by_unit_number[unit_number]:
            case [answer]:
                result = _validate_answer(answer, line_numbers, taxonomy, api_key)
            case []:
                result = Failure(_describe_missing_answer(choice, api_key))
            case _:
                result = Failure("the model answered the unit more than once")
        outcomes.append(Outcome(evidence, None if is_truncated_by_budget and isinstance(result, Failure) else result))
        first_line_number = line_numbers.stop
    return outcomes


def _iter_decodable_answers(content: str) -> Iterator[_UnitAnswer]:
    """Decode each answer separately, to recover the complete ones from truncated or malformed `content`."""
    for match in islice(_ANSWER_START.finditer(content), _MAX_DECODED_ANSWERS):
        with suppress(ValueError, RecursionError):
            yield msgspec.convert(_JSON_DECODER.raw_decode(content, match.start())[0], _UnitAnswer)


def _describe_missing_answer(choice: Choice, api_key: str) -> str:
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return f"the model refused: {sanitize_server_text(choice.message.refusal or 'content filter', api_key)}"
    if choice.finish_reason == "length":
        return "the response was truncated at the output limit"
    return "the response contains no well-formed answer for the unit"


def _validate_answer(answer: _UnitAnswer, line_numbers: range, taxonomy: Taxonomy, api_key: str) -> Answer | Failure:
    """Normalize the weights, and convert the cited line numbers to indexes into the unit's evidence."""
    if not answer.mix:
        return Answer({})
    weights: dict[str, float] = defaultdict(float)
    for share in answer.mix:
        if share.category not in taxonomy.descriptions:
            return Failure(f"the model named an unknown category: {sanitize_server_text(share.category, api_key)[:80]}")
        weights[share.category] += share.weight
    total_weight = sum(weights.values())
    if not 0 < total_weight < math.inf or any(share.weight < 0 for share in answer.mix):
        return Failure("the model's weights are zero, negative or not finite")
    if not answer.lines or not all(line_number in line_numbers for line_number in answer.lines):
        return Failure("the model did not cite the unit's own lines")
    cited_indexes = [line_number - line_numbers.start for line_number in dict.fromkeys(answer.lines)]
    mix = {category: weight / total_weight for category, weight in weights.items() if weight}
    return Answer(mix, tuple(cited_indexes[:MAX_CITED_LINES]))
