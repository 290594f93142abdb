"""Which merges are pull requests, and which commits each one contains."""

import pytest

from materialize_pipeline.effort.work_graph import build_work_graph
from materialize_pipeline.graph.node import build_node
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline_tests.support.git_store import read_items
from materialize_pipeline_tests.support.graph import format_units
from materialize_pipeline_tests.support.repository import Repository


@pytest.fixture
def repo(tmp_path):
    repo = Repository(tmp_path / "shop", origin="https://github.com/acme/shop")
    repo.commit("Start")
    return repo


def create_branch(repo, branch, *subjects, base="main"):
    repo.run_git("switch", "--quiet", "--create", branch, base)
    return [repo.commit(subject) for subject in subjects]


def merge_branch(repo, branch, message=None, into="main"):
    repo.run_git("switch", "--quiet", into)
    return repo.merge(branch, message)


def read_pull_commits(repo):
    """Return the subjects of each pull request's commits, by its short id."""
    items = read_items(repo.path)
    return {
        item.id.removeprefix("acme/shop"): [items[commit_id].title for commit_id in item.commits]
        for item in items.values()
        if item.kind == "pr"
    }


@pytest.mark.parametrize(
    ("message", "suffix", "branch"),
    [
        ("Merge pull request #7 from ann/feat/cart\n\nAdd a cart\n\nFixes #3", "#7", "feat/cart"),
        ("Add a cart (#7)\n\nFixes #3", "#7", ""),
        ("Merge branch 'cart' into 'main'\n\nAdd a cart\n\nCloses #3\n\nSee merge request acme/shop!7", "!7", "cart"),
        ("Merged in cart (pull request #7)\n\nAdd a cart\n\nFixes #3", "#7", "cart"),
        ("Merge pull request #7 in ACME/shop from cart to main\n\nAdd a cart\n\nFixes #3", "#7", "cart"),
        ("Merged PR 7: Add a cart\n\nFixes #3", "#7", ""),
        ("Merge pull request 'Add a cart' (#7) from cart into main\n\nFixes #3", "#7", "cart"),
        ("Merge pull request #7 from ann\n\nCloses gh-3\n\n* pr/7:\n  Polish\n  Add a cart\n", "#7", ""),
    ],
)
def test_pull_request_merge_becomes_a_pull_request_item_and_no_commit_item(repo, message, suffix, branch):
    shas = create_branch(repo, "cart", "Draft", "Polish")
    sha = merge_branch(repo, "cart", message)
    items = read_items(repo.path)
    item = items[f"acme/shop{suffix}"]
    assert (item.title, item.branch, item.done, item.merge_commit) == ("Add a cart", branch, True, f"acme/shop@{sha}")
    assert item.closed_at and item.merge_commit not in items
    assert f"#3 {suffix} @{shas[0]} @{shas[1]}" in format_units(*items.values())


def test_commit_belongs_to_its_innermost_merge(repo):
    create_branch(repo, "epic", "Plan")
    create_branch(repo, "part", "Part", base="epic")
    merge_branch(repo, "part", "Merge pull request #1 from acme/part", into="epic")
    merge_branch(repo, "epic", "Merge pull request #2 from acme/epic")
    assert read_pull_commits(repo) == {"#1": ["Part"], "#2": ["Plan"]}


def test_branch_sync_is_no_pull_request_and_preserves_nested_ones(repo):
    create_branch(repo, "stable", "Release")
    create_branch(repo, "fix", "Repair", base="stable")
    merge_branch(repo, "fix", "Merge pull request #1 from ann/fix", into="stable")
    merge_branch(repo, "stable", "Merge branch 'stable'\n\nCloses gh-2")
    assert read_pull_commits(repo) == {"#1": ["Repair"]}


def test_pull_request_contains_merged_topic_branches_but_not_back_merges(repo):
    create_branch(repo, "stable", "Release")
    create_branch(repo, "help", "Help")
    create_branch(repo, "cart", "Cart")
    repo.run_git("switch", "--quiet", "main")
    repo.commit("Trunk")
    for branch in ("main", "stable", "help"):
        merge_branch(repo, branch, f"Merge branch '{branch}' into cart", into="cart")
    merge_branch(repo, "cart", "Merge pull request #1 from ann/cart")
    assert read_pull_commits(repo) == {"#1": ["Help", "Cart"]}


@pytest.mark.parametrize(
    ("source_branch", "expected"), [("acme/develop", []), ("ann/develop", ["A", "B"]), ("acme/release-1.2", ["A", "B"])]
)
def test_pull_request_from_a_long_lived_branch_of_the_same_repository_has_no_commits(repo, source_branch, expected):
    create_branch(repo, "branch", "A", "B")
    merge_branch(repo, "branch", f"Merge pull request #1 from {source_branch}")
    assert read_pull_commits(repo) == {"#1": expected}


def test_merged_fork_does_not_override_a_pull_request_number(repo):
    create_branch(repo, "fork")
    create_branch(repo, "theirs", "Theirs")
    merge_branch(repo, "theirs", "Merge pull request #1 from bo/theirs", into="fork")
    merge_branch(repo, "fork")
    create_branch(repo, "ours", "Ours")
    merge_branch(repo, "ours", "Merge pull request #1 from ann/ours")
    assert read_pull_commits(repo) == {"#1": ["Ours"]}


def test_manually_merged_branch_links_the_tracker_key_in_its_name(repo):
    for branch, subjects in {"feature/pay-12-cart": ("Draft", "Polish"), "utf-8-names": ("Decode", "Encode")}.items():
        create_branch(repo, branch, *subjects)
        merge_branch(repo, branch)
    items, settings = read_items(repo.path), GraphSettings(tracker_projects=("PAY",))
    graph = build_work_graph([build_node(item, settings) for item in items.values()], settings)
    assert sorted(len(unit.members) for unit in graph.units) == [1, 1, 1, 3]
    assert [items[member.item_id].title for member in graph.units[0].members[1:]] == ["Draft", "Polish"]
    assert graph.units[0].id == "PAY-12"
