"""Oversized commits are truncated while they are read."""

import subprocess
import sys

import pytest

from materialize_pipeline.sources.git import log
from materialize_pipeline.sources.git.field_reader import MAX_FIELD_BYTES
from materialize_pipeline.sources.git.item_reader import MAX_TITLE_LENGTH
from materialize_pipeline_tests.support.git_store import GitStore, read_items
from materialize_pipeline_tests.support.repository import Repository

TRAILER = "Co-authored-by: Bob Ray <bob@example.org>"
PRINT_PEAK_MEGABYTES = """
import resource, sys
from pathlib import Path
from materialize_pipeline_tests.benchmarks.process_usage import MAXRSS_PER_MEGABYTE
from materialize_pipeline_tests.support.git_store import read_items
assert len(read_items(Path(sys.argv[1]))) == 2
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // MAXRSS_PER_MEGABYTE)
print(int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024)
"""


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "shop")


def test_long_message_keeps_its_start_and_its_trailers(repo):
    repo.commit("Subject\n\nStart\n" + "filler\n" * 400_000 + f"\n{TRAILER}\n")
    store = GitStore()
    (item,) = store.sync(repo.path).values()
    assert (item.title, item.body[:5], item.body.splitlines()[-1]) == ("Subject", "Start", TRAILER)
    assert MAX_FIELD_BYTES - 100 < len(item.body) < MAX_FIELD_BYTES
    assert "Truncated 1 commit" in store.notes[0]


def test_long_subject_author_and_file_list_are_truncated(repo, monkeypatch):
    monkeypatch.setattr(log, "MAX_COMMIT_FILES", 2)
    repo.commit("x" * 2_000_000, dict.fromkeys("abc", "a\n"), author=f"{'n' * 50_000} <ann@example.org>")
    (item,) = read_items(repo.path).values()
    assert (len(item.title), len(item.author), len(item.files)) == (MAX_TITLE_LENGTH, log.MAX_AUTHOR_LENGTH, 2)
    assert item.author.endswith("<ann@example.org>")


def test_commits_beyond_the_read_ahead_limit_are_read(repo, monkeypatch):
    monkeypatch.setattr(log, "MAX_READ_AHEAD_BYTES", 1)
    shas = [repo.commit(f"Step {index}") for index in range(3)]
    assert set(read_items(repo.path)) == {f"shop@{sha}" for sha in shas}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")
def test_200_megabyte_message_is_read_in_under_600_megabytes_including_git(repo):
    repo.commit("Start")
    message = b"Subject\n\n" + (b"x" * 99 + b"\n") * 2_000_000
    repo.run_git("update-ref", "HEAD", repo.run_git("commit-tree", "HEAD^{tree}", "-p", "HEAD", input=message))
    output = subprocess.check_output([sys.executable, "-c", PRINT_PEAK_MEGABYTES, repo.path])
    print(output)
    assert sum(map(int, output.split())) < 600
