"""Reads the commit graph, and assigns each commit to the pull request merge that introduced it."""

from operator import attrgetter
from sys import intern

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.ids import format_commit_id
from materialize_pipeline.graph.merge_messages import (
    MergeMessage,
    is_long_lived_branch,
    parse_merge_message,
    parse_merged_branch,
)
from materialize_pipeline.graph.references import iter_branch_references
from materialize_pipeline.sources.git.command import encode_lines
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository

_MAX_RELEASE_PREPARATION_COMMITS = 3
"""A release branch with at most this many commits only prepares the release, and is treated as a topic branch."""
REVISION_FORMAT = "%H %T @%ct %P"
_MAX_TIMESTAMP_DIGITS = 10


class Revision(Struct, frozen=True, gc=False):
    tree: str
    committed_at: int
    """A Unix timestamp, or 0 if it is malformed."""
    parents: tuple[str, ...]
    is_merge: bool = False
    merge_message: MergeMessage | None = None
    merged_branch: str = ""


class BranchMerge(Struct):
    """The merge of a pull request, or of a branch whose name contains a tracker key."""

    sha: str
    message: MergeMessage | None
    """None if the merge names no pull request."""
    branch: str
    depth: int
    """The number of merges between this one and the first-parent history of the synced branch."""
    commit_shas: list[str] = []
    has_nested_pulls: bool = False

    def get_item_id(self, repo: str) -> str:
        return str(self.message.get_pull_id(repo)) if self.message else f"{format_commit_id(repo, self.sha)} merges"


def read_revisions(
    repository: IsolatedRepository, *revision_range: str, parse_squashes: bool = False
) -> dict[str, Revision]:
    """Return the revisions by sha, children first. With `parse_squashes`, any commit can have a `merge_message`."""
    revisions = {}
    args = ("log", "-z", "--date-order", f"--format={REVISION_FORMAT}%n%B", "--stdin")
    for record in repository.git.stream(*args, stdin=encode_lines(revision_range)):
        header, _, message = record.partition(b"\n")
        sha, revision = parse_revision(header)
        if revision.is_merge or parse_squashes:
            subject, _, body = message.decode(errors="replace").strip().partition("\n")
            merge_message = parse_merge_message(subject, body)
            revision = replace(revision, merge_message=merge_message, merged_branch=parse_merged_branch(subject))
        revisions[sha] = revision
    return revisions


def parse_revision(header: bytes) -> tuple[str, Revision]:
    """Parse `REVISION_FORMAT`, and return the sha and the revision."""
    sha, tree, timestamp, *parents = header.decode().split()
    timestamp = timestamp.removeprefix("@")
    committed_at = int(timestamp) if timestamp.isdigit() and len(timestamp) <= _MAX_TIMESTAMP_DIGITS else 0
    return intern(sha), Revision(tree, committed_at, tuple(map(intern, parents)), len(parents) > 1)


def count_boundary_parents(repository: IsolatedRepository, revisions: dict[str, Revision]) -> dict[str, int]:
    """Return the real parent count of each revision at a shallow boundary, where `%P` is empty."""
    stdin = encode_lines(sha for sha in repository.shallow_boundary if sha in revisions)
    if not stdin:
        return {}
    parent_counts: dict[str, int] = {}
    for record in repository.git.stream("rev-list", "--no-walk", "--stdin", "--header", stdin=stdin):
        sha, *headers = record.partition(b"\n\n")[0].split(b"\n")
        parent_counts[sha.decode()] = sum(header.startswith(b"parent ") for header in headers)
    return parent_counts


def find_first_parent_root(revisions: dict[str, Revision], tip: str) -> str:
    """`revisions` must be all of `tip`'s history."""
    sha = tip
    while parents := revisions[sha].parents:
        sha = parents[0]
    return sha


def list_item_ids(revisions: dict[str, Revision], tip: str, repo: str) -> set[str]:
    commit_ids = {format_commit_id(repo, sha) for sha, revision in revisions.items() if not revision.is_merge}
    return commit_ids | {merge.get_item_id(repo) for merge in find_branch_merges(revisions, tip, repo)}


def is_first_parent_ancestor(revisions: dict[str, Revision], ancestor: str, tip: str) -> bool:
    """`revisions` must be `ancestor..tip`. If True, the new commits cannot change which merge owns an older one."""
    sha = tip
    while sha in revisions and revisions[sha].parents:
        sha = revisions[sha].parents[0]
    return sha == ancestor


def find_branch_merges(revisions: dict[str, Revision], tip: str, repo: str) -> list[BranchMerge]:
    """Return one merge for each item id, with its commits in chronological order."""
    merges_by_id: dict[str, BranchMerge] = {}
    # A merged fork repeats pull request numbers. The merge with the lowest depth keeps the number.
    for merge in sorted(_assign_commits_to_merges(revisions, tip), key=attrgetter("depth")):
        merge.commit_shas = [] if _is_branch_sync(merge, revisions[merge.sha], repo) else merge.commit_shas[::-1]
        if merge.commit_shas or merge.message:
            merges_by_id.setdefault(merge.get_item_id(repo), merge)
    return list(merges_by_id.values())


def _assign_commits_to_merges(revisions: dict[str, Revision], tip: str) -> list[BranchMerge]:
    """Assign each commit to the innermost merge that first made it reachable from `tip`.

    The traversal is depth-first, first parent first. So any unvisited commit that a merge's other parents reach was
    introduced by that merge.
    """
    merges: list[BranchMerge] = []
    visited: set[str] = set()
    stack: list[tuple[str, BranchMerge | None, int]] = [(tip, None, 0)]
    while stack:
        sha, owner, depth = stack.pop()
        if sha in visited or (revision := revisions.get(sha)) is None:
            continue
        visited.add(sha)
        if revision.is_merge:
            inner_owner, branch = owner, revision.merged_branch
            if message := revision.merge_message:
                merges.append(inner_owner := BranchMerge(sha, message, message.branch, depth))
                if owner:
                    owner.has_nested_pulls = True
            elif not (owner and owner.message) and _is_ticket_branch(branch):
                merges.append(inner_owner := BranchMerge(sha, None, branch, depth))
            elif owner and is_long_lived_branch(branch) and branch != owner.branch:
                inner_owner = None  # A back-merge: its commits are not the work of `owner`.
            stack += [(parent, inner_owner, depth + 1) for parent in reversed(revision.parents[1:])]
        elif owner:
            owner.commit_shas.append(sha)
        stack += [(parent, owner, depth) for parent in revision.parents[:1]]
    return merges


def _is_ticket_branch(branch: str) -> bool:
    return any(iter_branch_references(branch)) and not is_long_lived_branch(branch)


def _is_branch_sync(merge: BranchMerge, revision: Revision, repo: str) -> bool:
    """Return whether `merge` merges a long-lived branch of `repo` itself. A fork's `main` is a topic branch."""
    branch = merge.branch or revision.merged_branch
    if merge.message is None or not is_long_lived_branch(branch):
        return False
    if merge.has_nested_pulls:
        return True
    if branch.lower().startswith("release") and len(merge.commit_shas) <= _MAX_RELEASE_PREPARATION_COMMITS:
        return False
    return merge.message.branch_owner.lower() in ("", repo.partition("/")[0])
