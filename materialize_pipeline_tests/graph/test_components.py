import random
from collections import Counter

from materialize_pipeline.graph.components import find_components, split_components
from materialize_pipeline_tests.benchmarks.split import generate_hub_edges


def test_component_with_hubs_splits_into_connected_maximal_parts():
    node_count, max_size = 5_000, 150
    edges = generate_hub_edges(node_count, random.Random(1))
    roots = split_components(find_components(node_count, edges).list_roots(), edges, max_size)
    sizes = Counter(roots)
    internal_edges = [edge for edge in edges if roots[edge[1]] == roots[edge[2]]]
    assert max(sizes.values()) == max_size
    assert len(set(find_components(node_count, internal_edges).list_roots())) == len(sizes)
    assert all(
        sizes[roots[source]] + sizes[roots[target]] > max_size
        for _, source, target in edges
        if roots[source] != roots[target]
    )
