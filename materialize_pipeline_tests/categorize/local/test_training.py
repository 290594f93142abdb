"""The `harvest` and `train` commands, and model serialization."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from materialize_pipeline.categorize.local import harvest, train
from materialize_pipeline.categorize.local.features import (
    FEATURE_COUNT,
    Document,
    ParsedPaths,
    TitleStyle,
    extract_features,
)
from materialize_pipeline.categorize.local.model import CLASSES, LinearModel
from materialize_pipeline.categorize.local.training import datasets
from materialize_pipeline_tests.support.repository import Repository


def run_harvest(source, *options):
    result = CliRunner().invoke(harvest.command, [str(source), *options], catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


def write_labelled_file(path, labels_by_text, **fields):
    lines = [json.dumps({"text": text, "label": label, **fields}) + "\n" for text, label in labels_by_text.items()]
    path.write_text("".join(lines) * 300)
    return str(path)


def make_document(title, kind):
    return Document.from_text(title, "", ParsedPaths.from_line(""), kind)


@pytest.fixture
def model_labels_file(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "MODEL_LABELS_FILE", tmp_path / "labels.txt")
    return tmp_path / "labels.txt"


def test_harvest_moves_the_prefix_into_the_label_and_skips_bots(tmp_path):
    repository = Repository(tmp_path / "shop")
    repository.commit("fix(menu): round prices\n\n* fix: round down", {"café menu.py": ""})
    repository.commit("chore: bump x", author="renovate[bot] <bot@example.org>")
    repository.commit("chore: release 1.0", author="Releases <release-bot@example.org>")
    repository.commit("Add a menu")
    expected_row = {"text": "round prices\n\nround down", "paths": ["café menu.py"], "label": "fix"}
    assert run_harvest(repository.path) == [expected_row]


def test_harvest_prints_the_model_labelled_commits_of_a_repository(tmp_path, model_labels_file):
    repository = Repository(tmp_path / "shop")
    repository.commit("Initial commit")
    sha = repository.commit("Add a menu", {})
    model_labels_file.write_text(f"# acme/shop\nfeat 0123456789 {sha[:10]}\n")
    assert run_harvest(repository.path, "--model-labelled") == [{"text": "Add a menu", "paths": [], "label": "feat"}]


def test_harvest_prints_the_model_labelled_issues_of_a_csv_file(tmp_path, model_labels_file):
    model_labels_file.write_text("# shop.csv\nfix PAY-1 PAY-3\n")
    rows = "issuekey,title,description", 'PAY-1,No tax,"It is 0,00"', "PAY-2,Menu,", "PAY-3,Hangs,NULL"
    (tmp_path / "shop.csv").write_text("\n".join(rows))
    assert run_harvest("shop.csv", "--model-labelled") == [
        {"text": "No tax\nIt is 0,00", "label": "fix", "kind": "issue"},
        {"text": "Hangs\n", "label": "fix", "kind": "issue"},
    ]


def test_harvest_reads_the_shipped_model_labels(tmp_path):
    label, *_, issue_key = datasets.MODEL_LABELS_FILE.read_text().splitlines()[-1].split()
    (tmp_path / "issues.csv").write_text(f"issuekey,title,description\n{issue_key},Title,Body")
    assert run_harvest("issues.csv", "--model-labelled") == [{"text": "Title\nBody", "label": label, "kind": "issue"}]


def test_training_is_deterministic_and_fits_each_title_style_separately(tmp_path):
    prefixed = write_labelled_file(tmp_path / "prefixed.jsonl", {"zorble it": "feat", "quux it": "docs"})
    commits = write_labelled_file(tmp_path / "commits.jsonl", {"Quux it": "ci", "Zorble it": "feat"})
    issues = write_labelled_file(tmp_path / "issues.jsonl", {"Quux it": "fix", "Zorble it": "feat"}, kind="issue")
    for output in ("first.npz", "second.npz"):
        arguments = [prefixed, "--unprefixed", commits, "--unprefixed", issues, "-o", output]
        assert CliRunner().invoke(train.command, arguments).exit_code == 0
    assert (tmp_path / "first.npz").read_bytes() == (tmp_path / "second.npz").read_bytes()
    titles = [("zorble it", "commit"), ("quux it", "commit"), ("Quux it", "commit"), ("Quux it", "issue")]
    logits = LinearModel.load(tmp_path / "first.npz").predict_logits([make_document(*title) for title in titles])
    assert [CLASSES[index] for index in logits.argmax(axis=1)] == ["feat", "docs", "ci", "fix"]


def test_weights_round_trip_when_the_delta_between_styles_overflows_int8():
    documents = [make_document("Quux it", kind) for kind in ("commit", "issue")]
    weights = np.zeros((len(TitleStyle), FEATURE_COUNT, len(CLASSES)), np.float32)
    weights[TitleStyle.STANDALONE, extract_features(documents).columns] = -7.5
    weights[TitleStyle.ISSUE, extract_features(documents).columns] = 7.5
    model = LinearModel.from_dense_weights(list(weights), frozenset({1}), max_features=1000)
    logits = LinearModel.from_base64(model.to_base64()).predict_logits(documents)
    assert (logits == model.predict_logits(documents)).all()
    assert logits[0, 0] < 0 < logits[1, 0]


def test_training_reports_the_line_of_an_invalid_label(tmp_path):
    file = write_labelled_file(tmp_path / "a.jsonl", {"zorble it": "quality"})
    result = CliRunner().invoke(train.command, [file, "-o", "out.npz"])
    assert result.exit_code == 1
    assert "a.jsonl, line 1" in result.stderr
