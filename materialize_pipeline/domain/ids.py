"""Item ids. They are stored as text; `parse_item_id` is the only code that takes that text apart."""

import re
from typing import Literal

from msgspec import Struct

TRACKER_KEY_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]*-[0-9]+")
_NUMBER_PATTERN = re.compile(r"(.*)([#!])([0-9]+)")

type Series = Literal["#", "!"]
"""A repository's sequence of numbers. GitLab numbers its merge requests (`!`) apart from its issues (`#`)."""


class CommitId(Struct, frozen=True, gc=False):
    """`acme/shop@<sha>`. In a reference, `sha` may be abbreviated."""

    repo: str
    sha: str

    def __str__(self) -> str:
        return format_commit_id(self.repo, self.sha)


class NumberId(Struct, frozen=True, gc=False):
    """An issue or pull request of a repository: `acme/shop#7` or `acme/shop!7`."""

    repo: str
    series: Series
    number: int

    def __str__(self) -> str:
        return format_number_id(self.repo, self.number, self.series)


class TrackerKey(Struct, frozen=True, gc=False):
    """An issue of a tracker: `PAY-12`."""

    project: str
    number: int

    def __str__(self) -> str:
        return f"{self.project}-{self.number}"


class OpaqueId(Struct, frozen=True, gc=False):
    """Any other id, such as one that a record file defines."""

    text: str

    def __str__(self) -> str:
        return self.text


type ItemId = CommitId | NumberId | TrackerKey | OpaqueId


def parse_item_id(text: str) -> ItemId:
    repo, separator, sha = text.rpartition("@")
    if separator:
        return CommitId(repo, sha)
    if match := _NUMBER_PATTERN.fullmatch(text):
        return NumberId(match[1], "#" if match[2] == "#" else "!", int(match[3]))
    if TRACKER_KEY_PATTERN.fullmatch(text):
        project, _, number = text.rpartition("-")
        return TrackerKey(project, int(number))
    return OpaqueId(text)


def format_commit_id(repo: str, sha: str) -> str:
    return f"{repo}@{sha}"


def format_number_id(repo: str, number: int | str, series: Series = "#") -> str:
    return f"{repo}{series}{number}"
