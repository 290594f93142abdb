"""The part of an item that the graph needs, without its text. A node is built when its item changes, and stored."""

from collections.abc import Iterable
from datetime import UTC, datetime
from operator import attrgetter
from sys import intern
from typing import Literal
from zlib import crc32

from msgspec import Struct
from msgspec.structs import force_setattr

from materialize_pipeline.domain.items import MAX_TIME, BranchCommit, Item
from materialize_pipeline.graph.merge_messages import (
    MergeMessage,
    is_long_lived_branch,
    parse_merge_message,
    parse_merged_branch,
)
from materialize_pipeline.graph.paths import count_written_lines
from materialize_pipeline.graph.references import LinkBasis, Reference, iter_branch_references, iter_references
from materialize_pipeline.graph.trailers import parse_trailers
from materialize_pipeline.identity.agents import is_agent, is_person
from materialize_pipeline.identity.bots import is_bot, is_bot_branch
from materialize_pipeline.settings import GraphSettings

NODE_VERSION = 2
"""Increment when `build_node` would return a different node for the same item."""

SECONDS_PER_DAY = 86_400
_MAX_TIMESTAMP = int(MAX_TIME.timestamp()) - 1


class ReviewDay(Struct, frozen=True, array_like=True, gc=False):
    author: str
    local_day: int | None = None
    """None for a trailer, which has no date."""


class BranchDay(Struct, frozen=True, array_like=True, gc=False):
    """The commits of one author on one day, on a branch that was squashed."""

    author: str
    """Empty for a coding agent, whose work counts for the author of the squash."""
    local_day: int
    line_count: int
    deleted_line_count: int


class Node(Struct, frozen=True, array_like=True, gc=False, omit_defaults=True):
    """Stored as a JSON array: never reorder the fields. Times are Unix timestamps in seconds."""

    id: str
    kind: Literal["issue", "pr", "commit", "link", "delete", "worklog"]
    repo: str = ""
    created_at: int | None = None
    """Falls back to `closed_at`."""
    author: str = ""
    local_day: int | None = None
    """A commit's date in its author's time zone, or a pull request's merge date, in days since 1970."""
    line_count: int = 0
    subject_checksum: int = 0
    """Used to detect duplicate commits."""
    references: tuple[Reference, ...] = ()
    """The strongest reference to each target, strongest first."""
    squashed_pull_id: str = ""
    """The pull request that a commit's message claims to squash."""
    is_bot: bool = False
    is_done: bool = False
    """True for a commit, a merged pull request and a resolved issue."""
    closed_at: int | None = None
    commit_ids: tuple[str, ...] = ()
    merge_commit_id: str = ""
    parent_id: str = ""
    has_long_lived_branch: bool = False
    """True for a pull request from a trunk, release or environment branch."""
    deleted_line_count: int = 0
    """The part of `line_count` that was deleted."""
    issue_type: str = ""
    co_authors: tuple[str, ...] = ()
    """This and the next two fields exclude bots."""
    reviews: tuple[ReviewDay, ...] = ()
    branch_days: tuple[BranchDay, ...] = ()
    is_agent: bool = False
    logged_seconds: int = 0
    """A worklog's duration. Its issue is `parent_id`."""

    def __post_init__(self) -> None:
        # Without interning, copies of these strings are a quarter of the memory of decoded nodes.
        force_setattr(self, "repo", intern(self.repo))
        force_setattr(self, "author", intern(self.author))


def build_node(item: Item, settings: GraphSettings) -> Node:
    if item.kind == "link" and item.commits:
        return Node(item.id, "link", references=tuple(iter_branch_references(item.branch)), commit_ids=item.commits)
    if item.kind in ("link", "delete"):
        endpoints = tuple(Reference(LinkBasis.USER_LINK, item_id) for item_id in item.closes or ())
        return Node(item.id, item.kind, references=endpoints)
    if item.kind == "worklog":
        return _build_worklog_node(item, settings)
    has_bot_author = is_bot(item.author, item.is_bot, settings)
    squash_message = _parse_squash_message(item, has_bot_author) if item.kind == "commit" and item.repo else None
    created_at = item.created_at or item.closed_at
    active_at = created_at if item.kind == "commit" else item.closed_at or created_at
    added, deleted = count_written_lines(item.files, settings.generated_paths) if item.files else (0, 0)
    has_agent_author = item.kind != "issue" and is_agent(item.author, settings)
    # A bot's body quotes upstream commits, with their trailers.
    ignores_trailers = item.kind == "issue" or (has_bot_author and not has_agent_author)
    trailers = parse_trailers("" if ignores_trailers else item.body)
    return Node(
        id=item.id,
        kind=item.kind,
        repo=item.repo,
        created_at=_to_timestamp(created_at),
        author=item.author if item.kind != "issue" else "",
        local_day=_to_local_day(active_at) if item.kind != "issue" else None,
        line_count=added + deleted,
        subject_checksum=crc32(item.title.encode(errors="replace")) if item.kind == "commit" else 0,
        references=_collect_references(item, squash_message.branch if squash_message else item.branch, has_bot_author),
        squashed_pull_id=str(squash_message.get_pull_id(item.repo)) if squash_message else "",
        is_bot=has_bot_author,
        is_done=item.kind == "commit" or (item.closed_at is not None if item.done is None else item.done),
        closed_at=_to_timestamp(item.closed_at),
        commit_ids=tuple(dict.fromkeys(commit_id.lower() for commit_id in item.commits or ())),
        merge_commit_id=item.merge_commit.lower(),
        parent_id=item.parent,
        has_long_lived_branch=item.kind == "pr"
        and (is_long_lived_branch(item.branch) or is_long_lived_branch(parse_merged_branch(item.title))),
        deleted_line_count=deleted,
        issue_type=item.type if item.kind == "issue" else "",
        co_authors=tuple([author for author in trailers.co_authors if is_person(author, settings)]),
        reviews=_collect_reviews(item, trailers.reviewers, settings) if item.reviews or trailers.reviewers else (),
        branch_days=_sum_branch_days(item.branch_work, settings) if item.branch_work and item.kind == "commit" else (),
        is_agent=has_agent_author,
    )


def _build_worklog_node(item: Item, settings: GraphSettings) -> Node:
    """`logged_seconds` is 0 unless a person logged time on a known issue and day."""
    is_complete = item.issue and item.created_at and item.seconds and item.seconds > 0
    if not is_complete or is_bot(item.author, item.is_bot, settings) or is_agent(item.author, settings):
        return Node(item.id, "worklog")
    return Node(
        id=item.id,
        kind="worklog",
        created_at=_to_timestamp(item.created_at),
        author=item.author,
        local_day=_to_local_day(item.created_at),
        parent_id=item.issue,
        logged_seconds=item.seconds or 0,
    )


def _collect_reviews(item: Item, trailer_reviewers: Iterable[str], settings: GraphSettings) -> tuple[ReviewDay, ...]:
    reviews = [ReviewDay(review.author, _to_local_day(review.submitted_at)) for review in item.reviews or ()]
    reviews += map(ReviewDay, trailer_reviewers)
    return tuple(review for review in dict.fromkeys(reviews) if is_person(review.author, settings))


def _sum_branch_days(commits: Iterable[BranchCommit], settings: GraphSettings) -> tuple[BranchDay, ...]:
    totals: dict[tuple[str, int], tuple[int, int]] = {}
    for commit in commits:
        author = "" if is_agent(commit.author, settings) else commit.author
        if not author or not is_bot(author, None, settings):
            key = author, _to_local_day(commit.authored_at) or 0
            line_count, deleted_line_count = totals.get(key, (0, 0))
            totals[key] = line_count + commit.added + commit.deleted, deleted_line_count + commit.deleted
    return tuple(BranchDay(*key, *counts) for key, counts in sorted(totals.items()))


def _parse_squash_message(commit: Item, has_bot_author: bool) -> MergeMessage | None:
    """A bot's body quotes upstream changelogs, so it is ignored unless a trailer names the commit's own repository."""
    ignores_body = has_bot_author and f"see merge request {commit.repo}!" not in commit.body.lower()
    return parse_merge_message(commit.title, "" if ignores_body else commit.body)


def _collect_references(item: Item, branch: str, has_bot_author: bool) -> tuple[Reference, ...]:
    references = [Reference(LinkBasis.CLOSES_FIELD, target_id) for target_id in item.closes or ()]
    if item.kind != "issue":
        references += iter_references(item.repo, item.title, item.body, branch, has_bot_author or is_bot_branch(branch))
    strongest_by_target: dict[str, Reference] = {}
    for reference in sorted(references, key=attrgetter("basis")):
        if reference.target_id not in (item.id, ""):
            strongest_by_target.setdefault(reference.target_id, reference)
    return tuple(strongest_by_target.values())


def _to_timestamp(time: datetime | None) -> int | None:
    """Clamp to the years 1970 to 2099, which every store and report supports."""
    return None if time is None else min(max(int(time.timestamp()), 0), _MAX_TIMESTAMP)


def _to_local_day(time: datetime | None) -> int | None:
    return None if time is None else (_to_timestamp(time.replace(tzinfo=UTC)) or 0) // SECONDS_PER_DAY
