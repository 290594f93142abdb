"""Stored nodes are rebuilt only when `NODE_VERSION` changes, so their encoding is pinned for each version."""

import msgspec

from materialize_pipeline.graph.node import NODE_VERSION, build_node
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline_tests.support.graph import expand_id, make_commit, make_pull


def encode_node(item):
    return msgspec.json.encode(build_node(item, GraphSettings())).decode()


def test_stored_encoding_matches_node_version():
    commit = make_commit("a", "PAY-1: cart (#7)\n\nFixes #3", author="ann")
    pull = make_pull(7, "a", branch="develop", merge_commit=expand_id("@b"), parent="PAY-2", is_bot=True)
    assert NODE_VERSION == 2
    assert encode_node(commit) == (
        '["acme/shop@a","commit","acme/shop",1704110400,"ann",19723,10,4276858228,'
        '[[5,"acme/shop#3",false],[6,"PAY-1",true]],"acme/shop#7",false,true,null,[],"","",false,'
        '0,"",[],[],[],false,0]'
    )
    assert encode_node(pull) == (
        '["acme/shop#7","pr","acme/shop",1704110400,"",19724,0,0,'
        '[],"",true,true,1704196800,["acme/shop@a"],"acme/shop@b","PAY-2",true,0,"",[],[],[],false,0]'
    )
