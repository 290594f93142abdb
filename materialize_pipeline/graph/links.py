"""Turns pull request relations, references and users' links into edges."""

from collections.abc import Iterator, Set

from materialize_pipeline.domain.ids import NumberId, parse_item_id
from materialize_pipeline.graph.catalog import Catalog
from materialize_pipeline.graph.components import Edge
from materialize_pipeline.graph.node import Node
from materialize_pipeline.graph.plausibility import SECONDS_PER_YEAR, RecentNumbers, is_within_lifetime
from materialize_pipeline.graph.pull_requests import PullRequestIndex
from materialize_pipeline.graph.references import LinkBasis

REASONS_BY_BASIS: dict[int, str] = {
    LinkBasis.LANDS: "lands",
    LinkBasis.CONTAINS: "contains",
    LinkBasis.DUPLICATES: "is a copy of",
    LinkBasis.USER_LINK: "is linked to",
    LinkBasis.CLOSES_FIELD: "closes",
    LinkBasis.CLOSING_KEYWORD: "closes",
    LinkBasis.LEADING_KEY: "names",
    LinkBasis.SUBJECT_KEY: "names",
    LinkBasis.BRANCH_KEY: "has a branch named after",
}
"""The values of `Link.reason`, which are stored and shown."""


def find_edges(catalog: Catalog, pulls: PullRequestIndex, projects: Set[str]) -> list[Edge]:
    """Return every edge, ranked by its `LinkBasis`. Adds a placeholder to `catalog` for each unsynced target."""
    nodes, contains = catalog.nodes, LinkBasis.CONTAINS  # Enum lookups are slow in a loop over all commits.
    edges: list[Edge] = [
        (LinkBasis.LANDS if nodes[target].kind == "pr" else LinkBasis.SUBJECT_KEY, commit, target)
        for commit, target in pulls.landed_by_commit.items()
        if pulls.owner_by_commit.get(commit) != target
    ]
    edges += [(contains, pull, commit) for commit, pull in pulls.owner_by_commit.items()]
    edges += [(LinkBasis.DUPLICATES, copy, original) for copy, original in pulls.original_by_copy.items()]
    edges += _iter_reference_edges(catalog, pulls, projects)
    return edges + sorted(set(_iter_user_link_edges(catalog)))


def _iter_user_link_edges(catalog: Catalog) -> Iterator[Edge]:
    for link in catalog.user_links:
        match [catalog.resolve_reference(reference.target_id, None) for reference in link.references]:
            case [int(source), int(target)] if source != target:
                yield LinkBasis.USER_LINK, source, target


def _iter_reference_edges(catalog: Catalog, pulls: PullRequestIndex, projects: Set[str]) -> Iterator[Edge]:
    recent_numbers = RecentNumbers()
    for source in catalog.indexes_with_references:
        node, has_leading_key = catalog.nodes[source], False
        for reference in node.references:
            basis, target_id = reference.basis, reference.target_id
            if basis is LinkBasis.CLOSES_FIELD:
                is_valid = True
            elif project := catalog.get_project(target_id):
                # A leading key suppresses weaker ones: `PAY-12: revert PAY-9` links only PAY-12, on any branch.
                is_valid = project in projects and not (has_leading_key and basis > LinkBasis.LEADING_KEY)
                has_leading_key = has_leading_key or (is_valid and basis is LinkBasis.LEADING_KEY)
            elif source in pulls.foreign_commits and _is_local_number(target_id, node.repo):
                is_valid = False
            else:
                is_valid = _can_close(node, target_id, catalog, recent_numbers)
            target = catalog.resolve_reference(target_id, node.created_at) if is_valid else None
            if target is not None and target != source and target != pulls.landed_by_commit.get(source):
                yield basis, source, target


def _is_local_number(item_id: str, repo: str) -> bool:
    parsed_id = parse_item_id(item_id)
    return isinstance(parsed_id, NumberId) and parsed_id.repo == repo and parsed_id.series == "#"


def _can_close(node: Node, target_id: str, catalog: Catalog, recent_numbers: RecentNumbers) -> bool:
    """An old open issue can be closed. A number that was closed over a year ago is a typo, or belongs to a fork."""
    if target := catalog.get_synced_node(target_id):
        return is_within_lifetime(node, target, SECONDS_PER_YEAR)
    if node.created_at is None or recent_numbers.accept(target_id, node.created_at):
        return True
    if (placeholder := catalog.indexes_by_id.get(target_id)) is None:
        return True
    return node.created_at - (catalog.nodes[placeholder].created_at or 0) <= SECONDS_PER_YEAR
