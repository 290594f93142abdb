"""Groups the nodes of a catalog into the members and links of each unit."""

from collections import defaultdict
from collections.abc import Iterable, Set

from msgspec import Struct

from materialize_pipeline.domain.disjoint_set import DisjointSet
from materialize_pipeline.domain.units import Link
from materialize_pipeline.graph.catalog import Catalog
from materialize_pipeline.graph.components import Edge, find_components, split_components
from materialize_pipeline.graph.links import REASONS_BY_BASIS, find_edges
from materialize_pipeline.graph.node import Node
from materialize_pipeline.graph.projects import find_tracker_projects
from materialize_pipeline.graph.pull_requests import PullRequestIndex
from materialize_pipeline.graph.references import LinkBasis
from materialize_pipeline.settings import GraphSettings


class Grouping(Struct, frozen=True):
    """All integers are catalog indexes. A root identifies one unit."""

    members_by_root: dict[int, list[int]]
    """In the order of `Unit.members`."""
    links_by_root: dict[int, list[Link]]
    pulls: PullRequestIndex
    edges: list[Edge]
    """Includes those that splitting an oversized component cut."""
    worklogs_by_issue: dict[int, list[Node]]


def group_nodes(catalog: Catalog, settings: GraphSettings) -> Grouping:
    """Link the nodes and split oversized components. Adds placeholders to `catalog`."""
    projects = find_tracker_projects(catalog, settings.tracker_projects)
    pulls = PullRequestIndex(catalog)
    edges, unmerged_edges = _partition_edges(find_edges(catalog, pulls, projects), pulls.unmerged)
    worklogs_by_issue = _resolve_worklogs(catalog)
    sets = find_components(len(catalog.nodes), edges)
    edges += _attach_unmerged_pulls(unmerged_edges, pulls.unmerged, catalog.nodes, sets)
    component_roots = sets.list_roots()
    unit_roots = split_components(component_roots, edges, settings.max_unit_items)
    members_by_root = _collect_members(catalog, component_roots, unit_roots, worklogs_by_issue)
    return Grouping(members_by_root, _collect_links(catalog.nodes, edges, unit_roots), pulls, edges, worklogs_by_issue)


def _resolve_worklogs(catalog: Catalog) -> dict[int, list[Node]]:
    """Call this after `find_edges`, so that a worklog never changes the date of a placeholder, and thus a unit's id."""
    worklogs_by_issue = defaultdict(list)
    for worklog in catalog.worklogs:
        if (issue := catalog.resolve_reference(worklog.parent_id, worklog.created_at)) is not None:
            worklogs_by_issue[issue].append(worklog)
    return dict(worklogs_by_issue)


def _partition_edges(edges: list[Edge], unmerged_pulls: Set[int]) -> tuple[list[Edge], list[Edge]]:
    """Return the unconditional edges, and those of `unmerged_pulls`. A user's link is always unconditional."""
    if not unmerged_pulls:
        return edges, []
    unconditional_edges: list[Edge] = []
    unmerged_edges: list[Edge] = []
    for edge in edges:
        basis, source, target = edge
        if (source in unmerged_pulls or target in unmerged_pulls) and basis != LinkBasis.USER_LINK:
            unmerged_edges.append(edge)
        else:
            unconditional_edges.append(edge)
    return unconditional_edges, unmerged_edges


def _attach_unmerged_pulls(
    edges: list[Edge], unmerged_pulls: Set[int], nodes: list[Node], sets: DisjointSet
) -> list[Edge]:
    """Union each unmerged pull request with its otherwise unlinked commits, and with at most one other component.

    Return the edges that were applied to `sets`.
    """
    attached_pulls = {pull for pull in unmerged_pulls if sets.get_size(pull) > 1}
    applied_edges = []
    for edge in sorted(edges):
        _, source, target = edge
        pull, neighbor = (source, target) if source in unmerged_pulls else (target, source)
        is_unlinked_commit = nodes[neighbor].kind == "commit" and sets.get_size(neighbor) == 1
        if not is_unlinked_commit and sets.find(pull) != sets.find(neighbor):
            if pull in attached_pulls:
                continue
            attached_pulls.add(pull)
        sets.union(pull, neighbor)
        applied_edges.append(edge)
    return applied_edges


def _collect_members(
    catalog: Catalog, component_roots: list[int], unit_roots: list[int], logged_issues: Iterable[int]
) -> dict[int, list[int]]:
    """Keep the components with completed or logged work. The test precedes the split, so that it drops no item."""
    completed_roots = {root for root, node in zip(component_roots, catalog.nodes, strict=True) if node.is_done}
    completed_roots.update(component_roots[issue] for issue in logged_issues)
    members_by_root = defaultdict(list)
    for index in catalog.iter_in_member_order():
        if component_roots[index] in completed_roots:
            members_by_root[unit_roots[index]].append(index)
    return members_by_root


def _collect_links(nodes: list[Node], edges: list[Edge], unit_roots: list[int]) -> dict[int, list[Link]]:
    links_by_root = defaultdict(list)
    for basis, source, target in edges:
        if (root := unit_roots[source]) == unit_roots[target]:
            links_by_root[root].append(Link(nodes[source].id, REASONS_BY_BASIS[basis], nodes[target].id))
    return links_by_root
