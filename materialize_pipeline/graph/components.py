"""Connected components with a size limit, over node indexes."""

from collections import Counter
from collections.abc import Iterable, Sequence

from materialize_pipeline.domain.disjoint_set import DisjointSet

type Edge = tuple[int, int, int]
"""`(rank, source, target)`. The lower the rank, the stronger the edge."""


def find_components(node_count: int, edges: Iterable[Edge]) -> DisjointSet:
    sets = DisjointSet(node_count)
    for _, source, target in edges:
        sets.union(source, target)
    return sets


def split_components(roots: list[int], edges: Sequence[Edge], max_size: int) -> list[int]:
    """Given each node's root, return its root after splitting every component larger than `max_size`.

    Such a component is rebuilt from its edges in order of rank, skipping each edge that would exceed `max_size`.
    Ties are ordered by the higher degree of the two endpoints, so that hubs are cut first, and then by index.
    """
    oversized_roots = {root for root, size in Counter(roots).items() if size > max_size}
    if not oversized_roots:
        return roots
    candidates = [edge for edge in edges if roots[edge[1]] in oversized_roots]
    degrees = Counter(endpoint for edge in candidates for endpoint in edge[1:])
    candidates.sort(key=lambda edge: (edge[0], max(degrees[edge[1]], degrees[edge[2]]), edge[1], edge[2]))
    sets = DisjointSet(len(roots))
    for _, source, target in candidates:
        if sets.get_size(source) + sets.get_size(target) <= max_size:
            sets.union(source, target)
    return [sets.find(index) if root in oversized_roots else root for index, root in enumerate(roots)]
