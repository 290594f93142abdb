"""Extracts labelled rows from git repositories and from CSV files of issues."""

import csv
import subprocess
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from materialize_pipeline.categorize.labelled import THEMES_BY_COMMIT_TYPE, LabelledRow
from materialize_pipeline.categorize.local.prefixes import split_title
from materialize_pipeline.errors import InputError
from materialize_pipeline.identity.bots import has_bot_name

MODEL_LABELS_FILE = Path(__file__).with_name("model_labels.txt")

_MAX_PATHS = 20
_MAX_TEXT_LENGTH = 1000
_SHORT_SHA_LENGTH = 10
_LOG_ARGUMENTS = ("log", "--no-merges", "--no-renames", "--name-only", "-z", "--format=%x01%H %an <%ae>%x02%B%x02")


class _Commit(Struct, frozen=True):
    sha: str
    author: str
    message: str
    paths: tuple[str, ...]


def iter_prefixed_commits(repository: Path, max_commits: int) -> Iterator[LabelledRow]:
    """Yield the prefixed non-bot commits among the latest `max_commits`, with the type moved from text to label."""
    for commit in _iter_commits(repository, f"--max-count={max_commits}"):
        # Strip the prefix from every line: a squash commit's body repeats prefixes, which would leak the label.
        lines = [split_title(line) for line in commit.message.split("\n")]
        if lines[0].type in THEMES_BY_COMMIT_TYPE and lines[0].text and not has_bot_name(commit.author):
            text = "\n".join(line.text for line in lines)
            yield LabelledRow(text=text[:_MAX_TEXT_LENGTH], paths=commit.paths, label=lines[0].type)


def iter_model_labelled_rows(source: Path) -> Iterator[LabelledRow]:
    """Yield the items that `MODEL_LABELS_FILE` lists. `source` is a repository, or a CSV file of issues."""
    lines = (line.split() for line in MODEL_LABELS_FILE.read_text(encoding="utf-8").splitlines())
    labels_by_key = {key: label for label, *keys in lines if label != "#" for key in keys}
    if source.is_file():
        return _iter_labelled_issues(source, labels_by_key)
    return _iter_labelled_commits(source, labels_by_key)


def _iter_labelled_issues(csv_path: Path, labels_by_key: dict[str, str]) -> Iterator[LabelledRow]:
    csv.field_size_limit(2**24)
    with csv_path.open(encoding="utf-8", errors="replace", newline="") as file:
        for issue in csv.DictReader(file):
            if label := labels_by_key.get(issue.get("issuekey", "")):
                text = f"{issue['title']}\n{issue['description'].removeprefix('NULL')}"
                yield LabelledRow(text=text[:_MAX_TEXT_LENGTH], label=label, kind="issue")


def _iter_labelled_commits(repository: Path, labels_by_key: dict[str, str]) -> Iterator[LabelledRow]:
    all_shas = _run_git(repository, "rev-list", "HEAD").split()
    if labelled_shas := [sha for sha in all_shas if sha[:_SHORT_SHA_LENGTH] in labels_by_key]:
        for commit in _iter_commits(repository, "--no-walk=unsorted", *labelled_shas):
            label = labels_by_key[commit.sha[:_SHORT_SHA_LENGTH]]
            yield LabelledRow(text=commit.message[:_MAX_TEXT_LENGTH], paths=commit.paths, label=label)


def _iter_commits(repository: Path, *log_options: str) -> Iterator[_Commit]:
    for record in _run_git(repository, *_LOG_ARGUMENTS, *log_options).split("\x01")[1:]:
        header, _, remainder = record.partition("\x02")
        sha, _, author = header.partition(" ")
        message, _, path_list = remainder.rpartition("\x02")
        paths = tuple(filter(None, path_list.lstrip("\0\n").split("\0")))
        yield _Commit(sha, author, message.strip(), paths[:_MAX_PATHS])


def _run_git(repository: Path, *arguments: str) -> str:
    process = subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=False)
    if process.returncode:
        raise InputError(process.stderr.decode(errors="replace").strip())
    return process.stdout.decode(errors="replace")
