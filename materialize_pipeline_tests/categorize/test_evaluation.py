"""The `evaluate` command: labelled files, metrics and output."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from materialize_pipeline.categorize.labelled import LabelledSet
from materialize_pipeline.categorize.metrics import score_results
from materialize_pipeline.cli import cli
from materialize_pipeline.domain.answers import Answer, Failure
from materialize_pipeline.errors import InputError, PipelineError

TITLES = ["feat: refunds", "fix: totals", "test: totals", "docs: taxes"]


def write_labels(labels, titles=TITLES):
    rows = [{"text": title, "paths": ["a.py"], "label": label} for title, label in zip(titles, labels, strict=True)]
    Path("labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "labels.jsonl"


def run_cli(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def run_evaluate(*arguments):
    return json.loads(run_cli("evaluate", *arguments, "--json").stdout)


def test_scores_match_a_worked_example():
    labels = [{"a.x": 1}, {"a": 1}, {"b.y": 1}, {"b": 1}, {"b": 1}]
    results = [Answer({"a.x": 0.3, "a.z": 0.3, "b.y": 0.4}), Answer({"b.y": 1}), Answer({"b.y": 1}), Answer({})]
    scores = score_results(LabelledSet([], labels), [*results, Failure("timeout")])
    assert (scores.items, scores.accuracy, scores.unclear, scores.failed) == (5, 0.4, 1, 1)
    assert scores.macro_f1 == pytest.approx((2 / 3 + 2 / 5) / 2)
    assert scores.mix_error == pytest.approx(0.4 - 0.6 / 3)
    assert scores.calibration_error == pytest.approx((0.4 + 1) / 3)
    assert scores.subcategory_accuracy == 0.5
    assert scores.confusion == {
        "a": {"a": 1, "b": 1, "(failed)": 0, "(unclear)": 0},
        "b": {"a": 0, "b": 1, "(failed)": 1, "(unclear)": 1},
    }


def test_only_unclear_answers_give_the_worst_scores():
    scores = run_evaluate(write_labels(["quality"], ["wip"]))
    assert (scores["accuracy"], scores["macro_f1"], scores["mix_error"]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("labels", "subcategory_accuracy"),
    [
        (["feature_delivery", "Quality ", "quality", "maintenance"], None),
        (["feature_delivery.customer", "bugfix", "quality.testing", "docs"], 0.75),
        (["feat", "fix", "test", "docs"], None),
        (["adaptive", "corrective", "perfective", "perfective"], None),
    ],
)
def test_labels_may_be_themes_subcategories_commit_types_or_activities(labels, subcategory_accuracy):
    scores = run_evaluate(write_labels(labels))
    assert (scores["accuracy"], scores["macro_f1"], scores["mix_error"]) == (1, 1, 0)
    assert scores["subcategory_accuracy"] == subcategory_accuracy


def test_text_output_shows_scores_and_confusion_matrix_and_stores_nothing():
    lines = [" ".join(line.split()) for line in run_cli("evaluate", write_labels(["fix"] * 4)).stdout.splitlines()]
    assert {"Accuracy 0.500", "Macro-F1 0.667", "Tokens 0 input, 0 output", "quality 2 1 1 100%"} <= set(lines)
    assert not Path(".materialize").exists()


def test_gzipped_file_with_a_byte_order_mark_blank_lines_and_other_fields_is_read():
    text = '\ufeff{"text": "fix: a", "label": "quality", "paths": null, "repo": "x"}\r\n\r\n'
    Path("labels.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    assert run_evaluate("labels.jsonl.gz")["accuracy"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "no labelled items"),
        (b'{"text": "a", "label": "quality"}\n{"text": "a"', "line 2"),
        (b'{"text": "a"}', "line 1.*`label`"),
        (b'{"text": "a", "label": "quality", "paths": "a.py"}', "line 1.*`paths`"),
        (b'\n{"text": "a", "label": "qualty"}', "line 2: `qualty` is not a category"),
        ("{}".encode("utf-16"), "not in UTF-8"),
    ],
)
def test_invalid_file_is_rejected_before_any_llm_request(llm, content, message):
    Path("labels.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        run_cli("evaluate", "labels.jsonl", "--model", "m")
    assert llm.received_count == 0


@pytest.mark.parametrize("arguments", [[], ["labels.jsonl", "--overrides"]])
def test_exactly_one_of_file_and_overrides_is_required(arguments):
    write_labels(["quality"] * 4)
    assert run_cli("evaluate", *arguments).exit_code == 2


def test_llm_is_called_only_with_a_model_and_respects_units_per_request(llm):
    file = write_labels(["quality"] * 12, [f"Fix total {letter}" for letter in "abcdefghijkl"])
    run_evaluate(file)
    assert llm.received_count == 0
    for units_per_request, request_count in [("1", 12), ("6", 2)]:
        llm.reset()
        scores = run_evaluate(file, "--model", "m", "--units-per-request", units_per_request)
        assert (llm.billed_request_count, scores["items"], scores["failed"]) == (request_count, 12, 0)
        assert (scores["input_tokens"], scores["output_tokens"]) == (llm.input_tokens, llm.output_tokens)


def test_failed_items_count_as_wrong_and_set_the_exit_status(llm):
    llm.faults_by_text = {"taxes": "refusal"}
    result = run_cli("evaluate", write_labels(["quality"] * 4), "--model", "m", "--units-per-request", "1", "--json")
    assert (result.exit_code, json.loads(result.stdout)["failed"]) == (3, 1)


def test_evaluation_fails_when_every_item_fails(llm, monkeypatch):
    monkeypatch.setenv("MATERIALIZE_MAX_TOKENS", "1")
    with pytest.raises(PipelineError, match="budget"):
        run_cli("evaluate", write_labels(["quality"] * 4), "--model", "m")


@pytest.mark.slow
def test_overrides_are_scored_as_labels(postgres_url, monkeypatch):
    def run_subprocess(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "materialize_pipeline", *arguments], capture_output=True, text=True
        )

    monkeypatch.setenv("MATERIALIZE_POSTGRES_URL", postgres_url)
    issues = [
        {"kind": "issue", "id": f"PAY-{number}", "title": title, "closed_at": "2026-03-01T09:00:00Z"}
        for number, title in enumerate(TITLES, 1)
    ]
    Path("work.jsonl").write_text("".join(json.dumps(issue) + "\n" for issue in issues))
    assert run_subprocess("run", "work.jsonl").returncode == 0
    assert "no overrides" in run_subprocess("evaluate", "--overrides").stderr
    assert (
        run_subprocess("override", "PAY-1", "customer").returncode
        == run_subprocess("override", "PAY-2", "debt").returncode
        == 0
    )
    scores = json.loads(run_subprocess("evaluate", "--overrides", "--adapted", "--json").stdout)
    assert (scores["items"], scores["accuracy"], scores["subcategory_accuracy"]) == (2, 0.5, 0)


def test_letter_case_byte_order_marks_and_body_field_do_not_change_scores():
    body = "Fixes the crash when the cart is empty and the user logs in"
    canonical = [
        {"text": "wip", "paths": ["docs/a.md"], "label": "maintenance"},
        {"text": f"wip\n{body}", "label": "quality", "kind": "pr"},
        {"text": "Add CSV export", "label": "feature_delivery"},
    ]
    variant = [
        {"Text": "wip", "Paths": ["docs/a.md"], "LABEL": "Maintenance"},
        {"text": "wip", "body": body, "label": "quality", "Kind": "PR"},
        {"text": "Add CSV export", "label": "Feature Delivery", "kind": None},
    ]
    Path("canonical.jsonl").write_text("\n".join(map(json.dumps, canonical)))
    Path("variant.jsonl").write_bytes(b"\r\n".join(json.dumps(row).encode("utf-8-sig") for row in variant))
    assert run_evaluate("variant.jsonl") == run_evaluate("canonical.jsonl")
    assert run_evaluate("canonical.jsonl")["accuracy"] == 1
