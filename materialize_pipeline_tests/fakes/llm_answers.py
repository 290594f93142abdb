"""The fake LLM server's completions: deterministic answers, and the faults that make them invalid."""

import json
import math
import re
import zlib
from typing import NamedTuple

CHARACTERS_PER_TOKEN = 4

COMPLETION_FAULTS = (
    *("malformed", "truncated", "refusal", "missing_unit", "repeated_unit", "unknown_category"),
    *("zero_weights", "nan_weight", "infinite_weight", "foreign_citation", "unclear"),
)

_KEYWORDS_BY_SUBCATEGORY = {
    "vulnerability": "cve|vulnerab",
    "security": "secur|harden",
    "upgrade": "bump|upgrad|deps",
    "docs": "doc|readme|typo",
    "testing": "test",
    "bugfix": "fix|bug|handle",
    "refactor": "refactor|simplif|migrat",
    "tooling": r"ci\b|build|release|chore",
    "debt": "remove|clean",
    "reliability": "perf|improve",
    "roadmap": "feat|add|support",
}
_KEYWORD = re.compile("|".join(rf"\b(?P<{name}>{pattern})" for name, pattern in _KEYWORDS_BY_SUBCATEGORY.items()))


class ParsedUnit(NamedTuple):
    line_numbers: list[int]
    text: str
    """The lines without their numbers, so it is independent of the unit's index in the request."""
    character_count: int


def parse_units(request):
    """Split at every Unicode line break, as a model might."""
    lines_by_unit = []
    for line in request["messages"][-1]["content"].splitlines():
        if line.startswith("# unit "):
            lines_by_unit.append([])
        else:
            lines_by_unit[-1].append(line.split(" ", 1))
    return [
        ParsedUnit(
            [int(line_number) for line_number, _ in lines],
            "\n".join(text for _, text in lines),
            sum(len(text.partition(": ")[2]) for _, text in lines),
        )
        for lines in lines_by_unit
    ]


def build_completion(request, units, fault=None, unit_index=0):
    """Answer `units`, and apply `fault` to the unit at `unit_index`."""
    schema = request["response_format"]["json_schema"]["schema"]
    share_schema = schema["properties"]["units"]["items"]["properties"]["mix"]["items"]
    categories = share_schema["properties"]["category"]["enum"]
    answers = [_build_answer(unit_number, unit, categories) for unit_number, unit in enumerate(units, 1)]
    _apply_answer_fault(answers, fault, unit_index, units)
    content = _encode_json({"units": answers}).replace("Infinity", "1e999")
    max_length = CHARACTERS_PER_TOKEN * request.get("max_completion_tokens", len(content))
    if fault == "truncated":
        max_length = len(content) - 20
    elif fault == "malformed":
        content = content.replace(f'{{"unit":{unit_index + 1},', f'{{"unit":{unit_index + 1},,')
    message = {"role": "assistant", "content": content[:max_length], "refusal": None}
    if fault == "refusal":
        message |= {"content": None, "refusal": "I cannot help with that."}
    input_length = sum(len(entry["content"]) for entry in request["messages"]) + len(_encode_json(schema))
    input_tokens = math.ceil(input_length / CHARACTERS_PER_TOKEN)
    output_tokens = math.ceil(len(message["content"] or message["refusal"]) / CHARACTERS_PER_TOKEN)
    finish_reason = "length" if len(content) > max_length else "stop"
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _build_answer(unit_number, unit, categories):
    digest, keyword = zlib.crc32(unit.text.encode()), _KEYWORD.search(unit.text[:100].lower())
    matching_categories = [name for name in categories if keyword and name.endswith(f".{keyword.lastgroup}")]
    primary = matching_categories[0] if matching_categories else categories[digest % len(categories)]
    secondary = categories[(digest >> 8) % len(categories)]
    mix = {primary: 1} if secondary == primary or digest >> 31 else {primary: 0.7, secondary: 0.3}
    shares = [{"category": name, "weight": weight} for name, weight in mix.items()]
    return {"unit": unit_number, "lines": unit.line_numbers[:2], "mix": shares}


def _apply_answer_fault(answers, fault, unit_index, units):
    answer = answers[unit_index]
    weights_by_fault = {"zero_weights": 0, "nan_weight": math.nan, "infinite_weight": math.inf}
    if fault in weights_by_fault:
        answer["mix"] = [share | {"weight": weights_by_fault[fault]} for share in answer["mix"]]
    elif fault == "missing_unit":
        del answers[unit_index]
    elif fault == "repeated_unit":
        answers.append(answer | {"mix": []})
    elif fault == "unknown_category":
        answer["mix"][0]["category"] = "made.up"
    elif fault == "foreign_citation":
        answer["lines"] = [units[unit_index].line_numbers[-1] + 1]
    elif fault == "unclear":
        answer |= {"mix": [], "lines": []}


def _encode_json(value):
    return json.dumps(value, separators=(",", ":"))
