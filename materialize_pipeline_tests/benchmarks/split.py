"""Times the graph without I/O: splitting one large component, and full builds of the standard workload.

python -m materialize_pipeline_tests.benchmarks.split [UNITS...]
"""

import hashlib
import random
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import msgspec

from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.effort.work_graph import build_work_graph
from materialize_pipeline.graph.components import find_components, split_components
from materialize_pipeline.graph.node import Node, build_node
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline_tests.benchmarks.process_usage import get_peak_megabytes, measure_cpu_seconds

SETTINGS = GraphSettings()
START_TIME = datetime(2020, 1, 1, tzinfo=UTC)


def generate_hub_edges(node_count, rng):
    """Return the edges of one component. Each node links to two earlier ones, by preferential attachment."""
    edges, endpoints = [], [0]
    for node in range(1, node_count):
        for target in {rng.choice(endpoints), rng.choice(endpoints[:50])}:
            edges.append((rng.randrange(4), node, target))
            endpoints += (node, target)
    return edges


def generate_standard_items(unit_count, rng):
    """Each unit has an issue, one or two pull requests, and one to five commits of two files, by one of 200 authors."""
    for unit_number in range(1, unit_count + 1):
        repo, key = f"acme/service-{unit_number % 20}", f"PAY-{unit_number}"
        created_at = START_TIME + timedelta(days=2000 * unit_number / unit_count)
        author = "Person Number{0} <person{0}@example.org>".format(rng.randrange(200))
        shas = [hashlib.sha1(f"{unit_number}.{index}".encode()).hexdigest() for index in range(rng.randint(1, 5))]
        commit_ids = [f"{repo}@{sha}" for sha in shas]
        closed_at = created_at + timedelta(days=5)
        yield Item(id=key, kind="issue", title="Checkout fails", created_at=created_at, closed_at=closed_at)
        pull_request_count = rng.randint(1, 2)
        for offset in range(pull_request_count):
            yield Item(
                id=f"{repo}#{2 * unit_number + offset}",
                kind="pr",
                repo=repo,
                title=f"{key}: repair the checkout",
                author=author,
                created_at=created_at,
                closed_at=created_at + timedelta(days=4),
                commits=tuple(commit_ids[offset::pull_request_count]),
            )
        files = (FileChange("shop/cart.py", 30, 4), FileChange("tests/test_cart.py", 12, 0))
        for commit_id in commit_ids:
            authored_at = created_at + timedelta(seconds=rng.randrange(4 * 86_400))
            yield Item(
                id=commit_id,
                kind="commit",
                repo=repo,
                title="Retry",
                author=author,
                created_at=authored_at,
                files=files,
            )


def measure_split(node_count):
    edges = generate_hub_edges(node_count, random.Random(1))
    roots, cpu_seconds = measure_cpu_seconds(
        lambda: split_components(find_components(node_count, edges).list_roots(), edges, SETTINGS.max_unit_items)
    )
    sizes = Counter(roots)
    print(
        f"split {node_count:,} nodes, {len(edges):,} links: {cpu_seconds:.2f} CPU s, "
        f"{sizes.total():,} nodes in {len(sizes):,} components of at most {max(sizes.values())}"
    )


def measure_hub_build(node_count):
    """Build the same component from items, each of which closes the targets of its edges."""
    targets = defaultdict(list)
    for _, node, target in generate_hub_edges(node_count, random.Random(1)):
        targets[node].append(target)
    ids = [f"PAY-{node + 1}" if node < node_count // 10 else f"acme/shop@{node:040x}" for node in range(node_count)]
    items = (
        Item(
            id=item_id,
            kind="commit" if "@" in item_id else "issue",
            created_at=START_TIME + timedelta(minutes=node),
            closes=tuple(ids[target] for target in targets[node]),
        )
        for node, item_id in enumerate(ids)
    )
    graph, cpu_seconds = measure_cpu_seconds(build_work_graph, [build_node(item, SETTINGS) for item in items], SETTINGS)
    member_count = sum(len(unit.members) for unit in graph.units)
    print(
        f"build one component of {node_count:,} nodes: {cpu_seconds:.2f} CPU s, "
        f"{member_count:,} nodes in {len(graph.units):,} units"
    )


def measure_build(unit_count):
    """Nodes round-trip through JSON, as stored nodes do, so that they share no strings."""
    decoder = msgspec.json.Decoder(Node)
    items = generate_standard_items(unit_count, random.Random(1))
    nodes = [decoder.decode(msgspec.json.encode(build_node(item, SETTINGS))) for item in items]
    random.Random(1).shuffle(nodes)
    graph, cpu_seconds = measure_cpu_seconds(build_work_graph, nodes, SETTINGS)
    print(
        f"build {len(graph.units):,} units, {len(nodes):,} nodes: {cpu_seconds:.2f} CPU s, "
        f"{cpu_seconds / len(nodes) * 1e6:.1f} us per node, peak memory {get_peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    for node_count in (10_000, 100_000):
        measure_split(node_count)
    for unit_count in map(int, sys.argv[1:] or (1_000, 10_000, 100_000)):
        measure_build(unit_count)
    measure_hub_build(100_000)
