"""Corrupt, oversized and deeply nested files."""

import json
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from materialize_pipeline.domain.items import MAX_TIME, MIN_TIME
from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.decoding import MAX_JSON_DEPTH
from materialize_pipeline_tests.support.file_samples import (
    COMMIT_RECORD,
    GH_PULL,
    ISSUE_RECORD,
    JIRA_CSV,
    PULL_RECORD,
    REST_PULL,
    format_json_lines,
    make_csv_with_dates,
    make_jira_issue,
)
from materialize_pipeline_tests.support.source_sync import get_sync_error, sync_file

ADF_DOCUMENT = {"type": "doc", "content": [{"type": "paragraph", "content": [{"type": "text", "text": "x"}]}]}
SAMPLES = {
    "records": format_json_lines(
        ISSUE_RECORD, PULL_RECORD | {"closes": ["#1"], "commits": ["a"]}, COMMIT_RECORD | {"files": [{"path": "a"}]}
    ),
    "gh": json.dumps([GH_PULL]),
    "rest": json.dumps([REST_PULL]) * 2,
    "jira": json.dumps({"total": 1, "issues": [make_jira_issue(description=ADF_DOCUMENT, parent={"key": "PAY-1"})]}),
    "csv": JIRA_CSV,
    "dates": make_csv_with_dates("15/01/2026 09:23", "45884.5", "2025-08-15T10:35:00-0330", "1/août/25 2:05 PM"),
}
CORRUPTING_FRAGMENTS = [
    *(bytes([byte]) for byte in b'\0\n\r\x1b\xff",;:[]{}\\-#@/09'),
    *(
        text.encode()
        for text in ("null", "\\ud800", "\\u001b", "9" * 5000, "1e999", "0001", "9999", "²", "٣", "\ufeff")
    ),
]


def corrupt_sample(sample, rng):
    data = bytearray(sample.encode())
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data))
        data[start : start + rng.choice([0, 0, 1, 4, 20])] = rng.choice(
            [*CORRUPTING_FRAGMENTS, b"", data[start - 9 : start]]
        )
    return bytes(data)


def check_sync_outcome(content):
    try:
        items = sync_file(content, repo="a/b").items.values()
    except InputError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 700
        return "rejected"
    for item in items:
        assert item.id.isprintable()
        assert msgspec.json.encode(item)
        assert all(MIN_TIME <= time < MAX_TIME for time in (item.created_at, item.closed_at, item.updated_at) if time)
    return "read"


@pytest.mark.parametrize("round_count", [300, pytest.param(3_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("file_format", SAMPLES)
def test_corrupt_file_yields_valid_items_or_a_one_line_error(file_format, round_count):
    rng = random.Random(file_format)
    assert {check_sync_outcome(corrupt_sample(SAMPLES[file_format], rng)) for _ in range(round_count)} == {
        "read",
        "rejected",
    }


@pytest.mark.parametrize(
    "content",
    [
        "[" * 200_000,
        "[" * 50 + "]" * 50,
        '{"kind":"issue","id":"A-1","x":' + "[" * 200_000,
        '{"key":"A-1","fields":{"summary":"","description":'
        + '{"type":"doc","content":[' * 5_000
        + "]}" * 5_000
        + "}}",
    ],
    ids=["lists", "closed lists", "record", "adf"],
)
def test_deep_nesting_is_rejected(content):
    assert "nested too deeply" in get_sync_error(content)


def test_nesting_is_read_up_to_the_limit_and_rejected_above_it():
    def make_record(depth):
        return '{"kind":"issue","id":"A-1","x":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert list(sync_file(make_record(MAX_JSON_DEPTH)).items) == ["A-1"]
    assert "line 1: the JSON is nested too deeply (maximum 1,000" in get_sync_error(make_record(MAX_JSON_DEPTH + 1))


def test_adf_description_at_the_nesting_limit_is_read():
    node_count = (MAX_JSON_DEPTH - 2) // 2
    description = '{"type":"text","text":"x","content":[' * node_count + "]}" * node_count
    store = sync_file('{"key":"A-1","fields":{"summary":"","description":' + description + "}}")
    assert store.items["A-1"].body == "x" * node_count


READ_WITH_MEMORY_LIMIT = """
import resource, sys
from pathlib import Path
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.files import FileSource
resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
for name in sys.argv[1:]:
    try:
        print(len(list(next(FileSource(Path(name), Settings()).read(SyncState("", set, set))).items)))
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS")
def test_oversized_files_are_rejected_for_their_size_under_a_memory_limit():
    cases = {
        "huge.jsonl": (b'{"kind":"issue","id":"', 5 << 30, "line 1: a line may have"),
        "huge.json": (b'[{"number":1', 5 << 30, "the limit is 500 MB"),
        "huge.csv": (b"Issue key,Summary\n", 5 << 30, "the limit is 200 MB"),
        "numbers.json": (b"[" + b"0," * 10_000_000 + b"0]", 0, "more JSON values"),
        "objects.json": (b"{}" * 10_000_000, 0, "more JSON values"),
        "wide.csv": (b"Issue key,Summary\n" + b"," * 10_000_000, 0, "columns at most"),
    }
    for name, (prefix, size, _) in cases.items():
        with Path(name).open("wb") as file:
            file.write(prefix)
            file.truncate(max(size, len(prefix)))
    process = subprocess.run(
        [sys.executable, "-c", READ_WITH_MEMORY_LIMIT, *cases], capture_output=True, text=True, check=True
    )
    for (_, _, expected_message), output_line in zip(cases.values(), process.stdout.splitlines(), strict=True):
        assert expected_message in output_line
