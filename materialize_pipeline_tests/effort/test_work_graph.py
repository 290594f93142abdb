"""Invariants of every graph: no item or effort is lost or counted twice, and the input order has no effect."""

import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from materialize_pipeline.effort.work_graph import build_work_graph
from materialize_pipeline.graph.node import Node, build_node
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline_tests.support.graph import (
    ANN,
    BOT,
    build_graph,
    expand_id,
    make_commit,
    make_deletion,
    make_issue,
    make_link,
    make_pull,
)

SHAS = "abcdefghij"
SHORT_IDS = [*(f"@{sha}" for sha in SHAS), *(f"#{number}" for number in range(1, 9)), "PAY-1", "PAY-2", "PAY-3"]
PERSON_BY_AUTHOR = {ANN: "ann", "Ann Lee <lee@home.example>": "ann", "Bo Ash <bo@example.org>": "bo", BOT: None}


def generate_items(rng, *, with_pulls=True):
    def generate_subject():
        number, key = rng.randint(1, 8), rng.randint(1, 3)
        return rng.choice(["Polish", f"Cart (#{number})", f"Fix #{number}", f"PAY-{key}: tax (#{number})"])

    def generate_common_fields():
        return {"day": rng.choice([0, 0, 1, 2, 500]), "author": rng.choice(list(PERSON_BY_AUTHOR))}

    items = [
        make_commit(sha, generate_subject(), lines=rng.randrange(9), **generate_common_fields())
        for sha in SHAS
        if rng.random() < 0.8
    ]
    for number in rng.sample(range(1, 7), rng.randrange(6) if with_pulls else 0):
        fields = {
            "merge_commit": expand_id(rng.choice(SHORT_IDS[:10])) * rng.randrange(2),
            "branch": rng.choice(["", "develop"]),
        }
        shas, is_merged = rng.sample(SHAS, rng.randrange(4)), rng.random() < 0.7
        fields |= {"title": generate_subject(), **generate_common_fields()}
        items.append(make_pull(number, shas, merged=is_merged, **fields))
    issue_ids = rng.sample([*SHORT_IDS[-3:], "#7"], 2)
    items += [make_issue(issue_id, closed_day=rng.choice([None, 3]), parent="PAY-1") for issue_id in issue_ids]
    links = [make_link(*rng.sample(SHORT_IDS, 2)) for _ in range(rng.randrange(3))]
    items += dict.fromkeys(links)
    deleted_ids = {expand_id(short_id) for short_id in rng.sample(SHORT_IDS, rng.randrange(3))}
    return [item for item in items if item.id not in deleted_ids] + list(map(make_deletion, sorted(deleted_ids)))


random_generators, size_limits = st.integers().map(random.Random), st.sampled_from([2, 4, 150])


@settings(max_examples=300)
@given(random_generators, size_limits)
def test_completed_items_are_in_exactly_one_unit_and_effort_sums_match(rng, max_unit_items):
    items = generate_items(rng)
    graph = build_graph(*items, max_unit_items=max_unit_items)
    membership_counts = Counter(member.item_id for unit in graph.units for member in unit.members)
    assert set(membership_counts.values()) <= {1}
    assert {item.id for item in items if item.kind == "commit" or item.closed_at} <= set(membership_counts)
    assert not {item.id for item in items if item.kind == "delete"} & set(membership_counts)
    assert graph.commit_count == sum(item.kind == "commit" for item in items)
    rows = [row for unit in graph.units for row in unit.effort]
    assert sum(row.active_days for row in rows) == pytest.approx(graph.person_day_count)
    assert sum(row.lines for row in rows) == graph.line_count
    for unit in graph.units:
        member_ids = [member.item_id for member in unit.members]
        assert unit.id == member_ids[0] and len(member_ids) <= max_unit_items
        assert all(link.from_id in member_ids and link.to_id in member_ids for link in unit.links)


@given(random_generators, size_limits)
def test_effort_totals_match_the_commits(rng, max_unit_items):
    items = generate_items(rng, with_pulls=False)
    commits = [item for item in items if item.kind == "commit"]
    graph = build_graph(*items, max_unit_items=max_unit_items)
    assert graph.person_day_count == len(
        {(PERSON_BY_AUTHOR[commit.author], commit.created_at) for commit in commits if commit.author != BOT}
    )
    assert graph.line_count == sum(commit.files[0].added for commit in commits)


@settings(max_examples=300)
@given(random_generators, size_limits)
def test_decoded_nodes_in_any_order_give_the_same_graph(rng, max_unit_items):
    graph_settings = GraphSettings(max_unit_items=max_unit_items)
    nodes = [build_node(item, graph_settings) for item in generate_items(rng)]
    decoded_nodes = msgspec.json.decode(msgspec.json.encode(rng.sample(nodes, len(nodes))), type=list[Node])
    expected = msgspec.json.encode(build_work_graph(nodes, graph_settings))
    assert msgspec.json.encode(build_work_graph(decoded_nodes, graph_settings)) == expected
