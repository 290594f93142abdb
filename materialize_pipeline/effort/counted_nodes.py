"""Decides which nodes count as work, so that a pull request, its branch and its squash count once."""

from collections.abc import Iterable

from msgspec import Struct

from materialize_pipeline.graph.components import Edge
from materialize_pipeline.graph.node import Node
from materialize_pipeline.graph.pull_requests import PullRequestIndex


class RewrittenBranch(Struct, frozen=True):
    """A synced branch that was squashed or rebased. Its commits supply the authors and the days."""

    branch_commits: list[int]
    landing_commits: list[int]
    uses_landing_lines: bool
    """True if the landing commits supply the lines, because some branch commits are not synced or none has lines."""


def list_pulls_without_commits(nodes: list[Node], pulls: PullRequestIndex, edges: Iterable[Edge]) -> list[int]:
    """Return the merged pull requests that count as work, because no synced commit is on their branch or links them."""
    candidates = {pull for pull, commits in pulls.commits_by_pull.items() if not commits}
    if candidates:
        candidates -= {target for _, source, target in edges if target in candidates and nodes[source].kind == "commit"}
    return [pull for pull in candidates if (node := nodes[pull]).is_done and node.author and node.local_day is not None]


def list_rewritten_branches(nodes: list[Node], pulls: PullRequestIndex) -> list[RewrittenBranch]:
    def has_lines(commits: list[int]) -> bool:
        return any(nodes[commit].line_count for commit in commits)

    branches = []
    for pull, landing_commits in pulls.iter_rewritten_branches():
        branch_commits = pulls.commits_by_pull[pull]
        is_complete = len(branch_commits) == len(nodes[pull].commit_ids)
        if not is_complete:
            branch_commits = [commit for commit in branch_commits if pulls.owner_by_commit.get(commit) == pull]
        if branch_commits:
            uses_landing_lines = has_lines(landing_commits) and not (is_complete and has_lines(branch_commits))
            branches.append(RewrittenBranch(branch_commits, landing_commits, uses_landing_lines))
    return branches
