"""Finds the commits of squashed branches in the refs that hosts keep for pull requests."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from sys import intern

from msgspec.structs import replace

from materialize_pipeline.domain.ids import CommitId, NumberId, format_commit_id
from materialize_pipeline.domain.items import BranchCommit, Item
from materialize_pipeline.graph.merge_messages import is_long_lived_branch
from materialize_pipeline.graph.paths import count_written_lines
from materialize_pipeline.sources.git.branch import get_branch_name
from materialize_pipeline.sources.git.command import GitError
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository
from materialize_pipeline.sources.git.item_reader import ItemReader
from materialize_pipeline.sources.git.repository import PULL_REF_PATTERN, RepositoryState
from materialize_pipeline.sources.git.topology import Revision, read_revisions

MAX_BRANCH_COMMITS = 1_000
"""A longer branch is another line of development, not one change."""


def find_squashed_heads(repo: str, pull_refs: Mapping[str, str], revisions: Mapping[str, Revision]) -> dict[str, str]:
    """Return the head of the branch behind each squash commit of `revisions`, by the squash commit's sha.

    If several commits name one pull request, the oldest is its squash.
    """
    heads: dict[NumberId, str] = {}
    for ref, head in pull_refs.items():
        if (match := PULL_REF_PATTERN.fullmatch(ref)) and head not in revisions:
            heads.setdefault(NumberId(repo, "!" if match["gitlab"] else "#", int(match["number"])), head)
    squash_shas = {
        heads[pull_id]: sha
        for sha, revision in revisions.items()
        if revision.merge_message
        and not revision.is_merge
        and (pull_id := revision.merge_message.get_pull_id(repo)) in heads
    }
    return {sha: head for head, sha in squash_shas.items()}


def add_branch_work(
    items: list[Item], reader: ItemReader, branches: Mapping[str, list[CommitId]], generated_paths: tuple[str, ...]
) -> list[Item]:
    """Set `branch_work` on the squash commits among `items`. `branches` has their branches' commits, by item id."""
    shas = list(dict.fromkeys(commit_id.sha for item in items for commit_id in branches.get(item.id, ())))
    work_by_id: dict[str, BranchCommit] = {}
    paths_by_id: dict[str, tuple[str, ...]] = {}
    with suppress(GitError):  # A partial clone lacks the branches' blobs.
        for commit in reader.iter_branch_commits(shas):
            assert commit.created_at
            files = commit.files or ()
            line_counts = count_written_lines(files, generated_paths)
            work_by_id[commit.id] = BranchCommit(commit.author, commit.created_at, *line_counts)
            paths_by_id[commit.id] = tuple(intern(file.path) for file in files)

    def add_to_item(item: Item) -> Item:
        commit_ids = list(map(str, branches.get(item.id, ())))
        if not commit_ids or not all(commit_id in work_by_id for commit_id in commit_ids):
            return item
        # A history that was imported from another repository reuses the numbers of unrelated pull requests.
        paths = {file.path for file in item.files or ()}
        if all(paths.isdisjoint(paths_by_id[commit_id]) for commit_id in commit_ids):
            return item
        work = sorted(
            map(work_by_id.__getitem__, commit_ids), key=attrgetter("authored_at", "author", "added", "deleted")
        )
        return replace(item, branch_work=tuple(work))

    return list(map(add_to_item, items))


def list_branch_commits(
    repository: IsolatedRepository, state: RepositoryState, squashed_heads: Mapping[str, str], shas: Iterable[str]
) -> dict[str, list[CommitId]]:
    """Return the branch of each squash commit among `shas`, parents first and without merges, by item id.

    A branch ends at the history of any long-lived branch, and at another squashed branch on which it was stacked.
    """
    heads = {sha: squashed_heads[sha] for sha in shas if sha in squashed_heads}
    if not heads:
        return {}
    repo, shas_by_ref = state.metadata.remote.repo, state.branches.shas_by_ref
    base_shas = {sha for ref, sha in shas_by_ref.items() if is_long_lived_branch(get_branch_name(ref))}
    revisions = read_revisions(repository, *heads.values(), *(f"^{sha}" for sha in {repository.tip, *base_shas}))
    indexes, stop_shas = {sha: index for index, sha in enumerate(revisions)}, set(squashed_heads.values())
    branches = {}
    for squash_sha, head in heads.items():
        stack = [head] if head in revisions else []
        visited = set(stack)
        while stack and len(visited) <= MAX_BRANCH_COMMITS:
            for parent in revisions[stack.pop()].parents:
                if parent in revisions and parent not in visited and parent not in stop_shas:
                    visited.add(parent)
                    stack.append(parent)
        if len(visited) <= MAX_BRANCH_COMMITS:
            ordered_shas = sorted(visited, key=indexes.__getitem__, reverse=True)
            commit_ids = [CommitId(repo, sha) for sha in ordered_shas if not revisions[sha].is_merge]
            branches[format_commit_id(repo, squash_sha)] = commit_ids
    return branches
