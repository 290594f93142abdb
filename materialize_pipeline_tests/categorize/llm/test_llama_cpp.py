"""A run against a real LLM server. The model is too small to be accurate, so only the protocol is tested."""

import json
import subprocess
import sys

import pytest

from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY
from materialize_pipeline_tests.support.llama_cpp import run_llama_server

TITLES = ["Fix the crash on login", "Bump lodash to 4.17.21"]


def run_cli(*arguments):
    result = subprocess.run([sys.executable, "-m", "materialize_pipeline", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def build_record(commit_number, title):
    return {
        "kind": "commit",
        "repo": "acme/shop",
        "sha": f"{commit_number:040x}",
        "message": f"{title}\n\nThe team agreed on this last week.",
        "author": "Ann <ann@example.org>",
        "authored_at": f"2026-03-0{commit_number}T09:00:00Z",
        "files": [{"path": "src/shop.js", "added": 3, "deleted": 1}],
    }


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_run_succeeds_against_llama_cpp_without_an_api_key(tmp_path, monkeypatch):
    records = [build_record(commit_number, title) for commit_number, title in enumerate(TITLES, 1)]
    (tmp_path / "work.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (tmp_path / "materialize.toml").write_text("[llm]\nunits_per_request = 2\ntemperature = 0\ntimeout_seconds = 500\n")
    run_arguments = ("run", "work.jsonl", "--model", "smollm2", "--max-tokens", "50000", "--json")
    with run_llama_server(tmp_path / "llama.log") as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        [first], [second] = run_cli(*run_arguments), run_cli(*run_arguments)

    assert (first["units"], first["categorized"], first["failed"]) == (2, 2, 0)
    assert 1 <= first["llm_requests"] <= 3
    assert first["input_tokens"] > 200 and first["output_tokens"] > 60
    assert (second["reused"], second["llm_requests"]) == (2, 0)
    for row in run_cli("sql", "SELECT subcategory_distribution AS mix FROM work_unit_investments", "--format", "jsonl"):
        assert row["mix"].keys() <= set(DEFAULT_TAXONOMY.subcategories)
        assert sum(row["mix"].values()) == pytest.approx(1)
    quotes = run_cli("sql", "SELECT quote FROM work_unit_quotes", "--format", "jsonl")
    assert quotes and all(row["quote"] in (tmp_path / "work.jsonl").read_text() for row in quotes)
