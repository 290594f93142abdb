"""Assigns each commit to at most one pull request."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from materialize_pipeline.graph.catalog import Catalog
from materialize_pipeline.graph.node import Node
from materialize_pipeline.graph.plausibility import (
    SECONDS_PER_MONTH,
    SECONDS_PER_YEAR,
    RecentNumbers,
    is_within_lifetime,
)

_MAX_DUPLICATE_COMMITS = 4
"""A larger group with the same author, second and subject comes from a script, not from a rebase."""


class PullRequestIndex:
    """The relations between commits and pull requests. All integers are catalog indexes."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._nodes = catalog.nodes
        self._duplicates_by_commit = _find_duplicate_commits(catalog.nodes)
        self._merge_commits: set[int] = set()
        """The keys of `landed_by_commit` that come from a pull request's `merge_commit`, not from a message."""
        self.commits_by_pull: dict[int, list[int]] = {}
        """The synced commits on each synced pull request's branch, including those that another one owns."""
        self.landed_by_commit: dict[int, int] = {}
        """Maps a squashed or rebased commit to its pull request, or to an issue if its `(#N)` suffix names one."""
        self.owner_by_commit: dict[int, int] = {}
        """Maps a branch commit to the innermost pull request that contains it."""
        self.original_by_copy: dict[int, int] = {}
        """Maps an unrelated commit that a rebase copied onto a branch to its original."""
        self.foreign_commits: set[int] = set()
        """Commits whose numbers refer to another repository, such as a merged fork."""
        self._index_synced_pulls()
        self._index_squash_commits()
        landed_pulls = set(self.landed_by_commit.values())
        self.unmerged = {
            pull for pull in self.commits_by_pull if not self._nodes[pull].is_done and pull not in landed_pulls
        }
        self._assign_owners()

    def iter_rewritten_branches(self) -> Iterator[tuple[int, list[int]]]:
        """Yield each pull request whose synced branch commits were squashed or rebased, with the resulting commits."""
        landing_commits_by_pull = defaultdict(list)
        for commit, pull in self.landed_by_commit.items():
            # If the source names a merge commit, any other commit with the `(#N)` suffix is a follow-up.
            if self.commits_by_pull.get(pull) and (
                commit in self._merge_commits or not self._nodes[pull].merge_commit_id
            ):
                landing_commits_by_pull[pull].append(commit)
        for pull, landing_commits in landing_commits_by_pull.items():
            if set(landing_commits).isdisjoint(self.commits_by_pull[pull]):
                yield pull, landing_commits

    def _index_synced_pulls(self) -> None:
        find_commit = self._catalog.find_commit
        for pull in self._catalog.synced_indexes_by_kind["pr"]:
            node = self._nodes[pull]
            commits = [index for index in map(find_commit, node.commit_ids) if index is not None]
            self.commits_by_pull[pull] = commits
            merge_commit = find_commit(node.merge_commit_id) if node.merge_commit_id else None
            if merge_commit is None or merge_commit in self.landed_by_commit:
                continue
            duplicates = {duplicate for commit in commits for duplicate in self._duplicates_by_commit.get(commit, ())}
            rebased_commits = duplicates.difference(commits)
            for commit in sorted(rebased_commits) if merge_commit in rebased_commits else (merge_commit,):
                self.landed_by_commit.setdefault(commit, pull)
                self._merge_commits.add(commit)

    def _index_squash_commits(self) -> None:
        catalog, nodes = self._catalog, self._nodes
        recent_numbers = RecentNumbers()
        candidates = [commit for commit in catalog.synced_indexes_by_kind["commit"] if nodes[commit].squashed_pull_id]
        ticket_suffix_commits = self._find_ticket_suffix_commits() if candidates else set()
        for commit in candidates:
            node = nodes[commit]
            pull_id = node.squashed_pull_id
            is_recent = recent_numbers.accept(pull_id, node.created_at or 0)
            if commit in self.landed_by_commit:
                continue
            if target := catalog.get_synced_node(pull_id):
                grace_seconds = SECONDS_PER_MONTH if target.kind == "pr" else SECONDS_PER_YEAR
                is_closed = target.closed_at is not None
                is_plausible = (is_recent or is_closed) and is_within_lifetime(node, target, grace_seconds)
            elif is_recent and commit in ticket_suffix_commits:
                continue
            elif (placeholder := catalog.indexes_by_id.get(pull_id)) is not None:
                is_plausible = (node.created_at or 0) - (nodes[placeholder].created_at or 0) <= SECONDS_PER_MONTH
            else:
                is_plausible = is_recent
            if is_plausible and (pull := catalog.resolve_reference(pull_id, node.created_at, "pr")) is not None:
                self.landed_by_commit[commit] = pull
            elif not is_plausible and not is_recent:
                self.foreign_commits.add(commit)

    def _find_ticket_suffix_commits(self) -> set[int]:
        """Return the commits of branches on which every `(#N)` suffix is the same: it names a ticket, not a squash."""
        suffix_commits = set()
        for commits in self.commits_by_pull.values():
            if len({self._nodes[commit].squashed_pull_id for commit in commits} - {""}) == 1:
                suffix_commits.update(commits)
        return suffix_commits

    def _assign_owners(self) -> None:
        """Fill `owner_by_commit`. Merged pull requests take precedence, and then those with the fewest commits."""
        nodes, owners = self._nodes, self.owner_by_commit
        pull_by_squash = {commit: pull for commit, pull in self.landed_by_commit.items() if nodes[pull].kind == "pr"}
        branch_duplicates = {
            commit
            for commits in self.commits_by_pull.values()
            for commit in commits
            if commit in self._duplicates_by_commit
        }
        for pull in sorted(self.commits_by_pull, key=lambda pull: (pull in self.unmerged, len(nodes[pull].commit_ids))):
            commits = self.commits_by_pull[pull]
            unowned = [
                commit for commit in commits if commit not in owners and pull_by_squash.get(commit, pull) == pull
            ]
            # A release, or a pull request against the wrong base branch, lists unrelated commits.
            if len(unowned) < len(commits) and (nodes[pull].has_long_lived_branch or pull in self.unmerged):
                continue
            for commit in self._extract_copies(unowned, pull, branch_duplicates) if branch_duplicates else unowned:
                owners[commit] = pull

    def _extract_copies(self, commits: list[int], pull: int, branch_duplicates: set[int]) -> list[int]:
        """Record the copies among `commits` in `original_by_copy`, and return the other commits.

        A branch that consists only of copies is a backport, and keeps them.
        """
        original_by_copy = {
            commit: duplicate
            for commit in commits
            for duplicate in self._duplicates_by_commit.get(commit, ())
            if (duplicate in self.owner_by_commit or duplicate not in branch_duplicates)
            and self.landed_by_commit.get(duplicate) != pull
        }
        if len(original_by_copy) == len(commits):
            return commits
        self.original_by_copy.update(original_by_copy)
        return [commit for commit in commits if commit not in original_by_copy]


def _find_duplicate_commits(nodes: list[Node]) -> dict[int, list[int]]:
    """Map each duplicated commit to its group, which includes itself. `nodes` must be in chronological order.

    A rebase or a cherry-pick preserves the author, the author date and the subject.
    """
    groups = defaultdict(set)
    for first_index, (first, second) in enumerate(pairwise(nodes)):
        if first.created_at == second.created_at:
            for index, node in enumerate((first, second), first_index):
                if node.subject_checksum:
                    groups[node.created_at, node.subject_checksum, node.author, node.repo].add(index)
    return {
        index: sorted(group) for group in groups.values() if 1 < len(group) <= _MAX_DUPLICATE_COMMITS for index in group
    }
