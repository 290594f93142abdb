"""The classification of completions and error responses."""

import json

import pytest

from materialize_pipeline.categorize.llm.error_responses import classify_error_response
from materialize_pipeline.categorize.llm.packing import Request
from materialize_pipeline.categorize.llm.responses import Choice, Completion, Message, classify_completion
from materialize_pipeline.domain.answers import Answer, Failure
from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY
from materialize_pipeline_tests.support.llm import build_units


def classify_content(content, finish_reason=None, is_budget_limited=False):
    """Return the results of a request with two units of two lines each."""
    completion = Completion([Choice(Message(content), finish_reason)])
    request = Request(build_units(2), is_budget_limited=is_budget_limited)
    return [outcome.result for outcome in classify_completion(completion, request, DEFAULT_TAXONOMY, api_key="")]


def build_answer(unit=1, lines=(1,), mix=(("quality.bugfix", 1),)):
    return {"unit": unit, "lines": lines, "mix": [{"category": name, "weight": weight} for name, weight in mix]}


def test_weights_are_normalized_and_citations_become_indexes_within_the_unit():
    mix = [("quality.bugfix", 30), ("risk.security", 25), ("quality.bugfix", 45), ("quality.testing", 0)]
    answers = [build_answer(2, [4, 3, 4], mix), build_answer(1, mix=[])]
    content = json.dumps({"units": answers}, indent=2, sort_keys=True)
    assert classify_content(f"```json\n{content}\n```") == [
        Answer({}),
        Answer({"quality.bugfix": 0.75, "risk.security": 0.25}, (1, 0)),
    ]


@pytest.mark.parametrize(
    "invalid_answer",
    [
        build_answer(mix=[("quality.bugfix", 2), ("quality.testing", -1)]),
        build_answer(mix=[("quality.bugfix", 1e308), ("quality.testing", 1e308)]),
        build_answer(mix=[("quality.bugfix", "1")]),
        build_answer(mix=[("quality", 1)]),
        build_answer(lines=[1, 3]),
        build_answer(lines=[0]),
        build_answer(lines=[]),
        build_answer(unit=3),
    ],
)
def test_invalid_answer_does_not_affect_a_valid_one(invalid_answer):
    results = classify_content(json.dumps({"units": [invalid_answer, build_answer(2, [3])]}))
    assert [type(result) for result in results] == [Failure, Answer]


def test_response_truncated_at_any_length_yields_exactly_its_complete_answers():
    answers = [build_answer(mix=[("quality.bugfix", 0.75), ("risk.security", 0.25)]), build_answer(2, [3])]
    expected = [Answer({"quality.bugfix": 0.75, "risk.security": 0.25}, (0,)), Answer({"quality.bugfix": 1}, (0,))]
    content = json.dumps({"units": answers})
    end_offsets = [content.index(encoded) + len(encoded) for encoded in map(json.dumps, answers)]
    assert classify_content(content) == expected
    for length in range(len(content)):
        for result, answer, end_offset in zip(classify_content(content[:length]), expected, end_offsets, strict=True):
            assert result == answer if length >= end_offset else isinstance(result, Failure)


@pytest.mark.parametrize(
    ("finish_reason", "is_budget_limited", "expected_type"),
    [("length", True, type(None)), ("length", False, Failure), ("stop", True, Failure)],
)
def test_only_truncation_by_the_budget_defers_a_unit(finish_reason, is_budget_limited, expected_type):
    results = classify_content(json.dumps({"units": [build_answer()]}), finish_reason, is_budget_limited)
    assert [type(result) for result in results] == [Answer, expected_type]


def test_deeply_nested_response_is_a_failure():
    assert [type(result) for result in classify_content('{"unit":' * 5000)] == [Failure, Failure]


@pytest.mark.parametrize(
    ("status", "body", "expected_kind"),
    [
        (400, '{"error":{"code":400,"type":"exceed_context_size_error","message":"too long"}}', "rejected"),
        (429, '{"error":{"message":"Request too large for the model on tokens per min"}}', "rejected"),
        (400, '[{"error":{"message":"API key not valid."}}]', "fatal"),
        (404, '{"error":"model \'x\' not found"}', "fatal"),
        (502, "<html>\n<h1>Bad Gateway</h1>\x1b[2J</html>", "server_error"),
    ],
)
def test_errors_of_compatible_servers_are_classified(status, body, expected_kind):
    error = classify_error_response(status, body.encode(), api_key="")
    assert getattr(error, "kind", "fatal") == expected_kind
    assert str(error).isprintable()
