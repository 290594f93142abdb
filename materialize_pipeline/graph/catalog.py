"""Assigns each node an index in chronological order, so that no later step depends on the input order."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import compress, count
from operator import ne
from sys import intern, maxsize

from msgspec.structs import replace

from materialize_pipeline.domain.ids import CommitId, NumberId, TrackerKey, parse_item_id
from materialize_pipeline.domain.items import ItemKind
from materialize_pipeline.graph.node import Node
from materialize_pipeline.graph.references import Reference

MAX_ANCESTORS = 10
_ABBREVIATED_SHA_LENGTHS = range(4, 40)


class Catalog:
    """The nodes by index: first the synced items, then placeholders for items known only from references.

    `link` and `delete` nodes are applied here. They and `worklog` nodes get no index.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        directives = [node for node in nodes if node.kind in ("link", "delete", "worklog")]
        links = sorted((node for node in directives if node.kind == "link"), key=_get_sort_key)
        self.user_links = [link for link in links if not link.commit_ids]
        self._deleted_ids = {node.id for node in directives if node.kind == "delete"}
        self.worklogs = sorted((node for node in directives if node.logged_seconds), key=_get_sort_key)
        if directives:
            branch_references = {commit_id: link.references for link in links for commit_id in link.commit_ids}
            nodes = [
                _add_branch_references(node, branch_references[node.id]) if node.id in branch_references else node
                for node in nodes
                if node.kind not in ("link", "worklog") and node.id not in self._deleted_ids
            ]
        self.nodes = _sort_chronologically(nodes)
        self._synced_count = len(self.nodes)
        self.indexes_by_id: dict[str, int] = {}
        self.synced_indexes_by_kind: dict[str, list[int]] = {"issue": [], "pr": [], "commit": []}
        self.indexes_with_references: list[int] = []
        for index, node in enumerate(self.nodes):
            self.indexes_by_id[node.id] = index
            self.synced_indexes_by_kind[node.kind].append(index)
            if node.references:
                self.indexes_with_references.append(index)
        self.get_project = cache(_parse_project)
        """Memoized for this build, which looks up most tracker keys several times."""

    def iter_in_member_order(self) -> Iterator[int]:
        """Yield the indexes of issues, then pull requests, then commits, each in chronological order."""
        nodes = self.nodes
        for kind, synced in self.synced_indexes_by_kind.items():
            if placeholders := [index for index in range(self._synced_count, len(nodes)) if nodes[index].kind == kind]:
                yield from sorted(synced + placeholders, key=lambda index: _get_sort_key(nodes[index]))
            else:
                yield from synced

    def get_synced_node(self, item_id: str) -> Node | None:
        index = self.indexes_by_id.get(item_id, self._synced_count)
        return self.nodes[index] if index < self._synced_count else None

    def find_commit(self, item_id: str) -> int | None:
        """Return the index of the commit with `item_id`, whose sha may be an unambiguous abbreviation."""
        if (index := self.indexes_by_id.get(item_id)) is not None:
            return index if self.nodes[index].kind == "commit" else None
        match parse_item_id(item_id):
            case CommitId(sha=sha) if len(sha) in _ABBREVIATED_SHA_LENGTHS and item_id not in self._deleted_ids:
                start = bisect_left(self._sorted_commit_ids, item_id)
                candidates = self._sorted_commit_ids[start : start + 2]
                matches = [candidate for candidate in candidates if candidate.startswith(item_id)]
                return self.indexes_by_id[matches[0]] if len(matches) == 1 else None
        return None

    def resolve_reference(self, item_id: str, referenced_at: int | None, kind: ItemKind = "issue") -> int | None:
        """Return the index of `item_id`, or None for a deleted item or an unknown commit.

        Any other unknown item gets a placeholder dated `referenced_at`: a pull request for a `!` number, else a `kind`.
        """
        if (index := self.indexes_by_id.get(item_id)) is not None:
            return index
        parsed_id = parse_item_id(item_id)
        if isinstance(parsed_id, CommitId):
            return self.find_commit(item_id.lower())
        if item_id in self._deleted_ids:
            return None
        if isinstance(parsed_id, NumberId):
            placeholder = Node(item_id, "pr" if parsed_id.series == "!" else kind, parsed_id.repo, referenced_at)
        else:
            placeholder = Node(item_id, kind, "", referenced_at)
        index = self.indexes_by_id[item_id] = len(self.nodes)
        self.nodes.append(placeholder)
        return index

    def list_ancestors(self, parent_id: str) -> tuple[str, ...]:
        """Return `parent_id` and its ancestors, stopping at a cycle, a deleted item or `MAX_ANCESTORS`."""
        ancestor_ids: list[str] = []
        while parent_id and len(ancestor_ids) < MAX_ANCESTORS:
            if parent_id in ancestor_ids or parent_id in self._deleted_ids:
                break
            ancestor_ids.append(parent_id)
            parent = self.get_synced_node(parent_id)
            parent_id = parent.parent_id if parent else ""
        return tuple(ancestor_ids)

    @cached_property
    def _sorted_commit_ids(self) -> list[str]:
        return sorted(node.id for node in self.nodes if node.kind == "commit")


def _parse_project(item_id: str) -> str:
    """Return the project of a tracker key, or "" for any other id."""
    parsed_id = parse_item_id(item_id)
    return intern(parsed_id.project) if isinstance(parsed_id, TrackerKey) else ""


def _get_sort_key(node: Node) -> tuple[int, int, str]:
    """Undated nodes sort last. The id's length breaks ties, so that PAY-9 precedes PAY-10."""
    return maxsize if node.created_at is None else node.created_at, len(node.id), node.id


def _sort_chronologically(nodes: Sequence[Node]) -> list[Node]:
    """Sort by `_get_sort_key`. Sorting by time, then each run of equal times, is much faster than comparing tuples."""
    sorted_nodes = sorted(nodes, key=lambda node: maxsize if node.created_at is None else node.created_at)
    times = [node.created_at for node in sorted_nodes]
    start = 0
    for end in compress(count(1), map(ne, times, [*times[1:], -1], strict=False)):
        if end - start > 1:
            sorted_nodes[start:end] = sorted(sorted_nodes[start:end], key=_get_sort_key)
        start = end
    return sorted_nodes


def _add_branch_references(commit: Node, references: Sequence[Reference]) -> Node:
    """Return `commit` with those `references` from its branch's name that its message lacks. Bots get none."""
    if commit.is_bot:
        return commit
    target_ids = {reference.target_id for reference in commit.references}
    additions = tuple(reference for reference in dict.fromkeys(references) if reference.target_id not in target_ids)
    return replace(commit, references=commit.references + additions)
