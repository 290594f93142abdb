"""A squash commit states the commits of its branch, if the clone has the pull request's ref."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from materialize_pipeline.domain.items import BranchCommit
from materialize_pipeline.settings import GraphSettings, Settings
from materialize_pipeline_tests.support.git_store import GitStore, read_items
from materialize_pipeline_tests.support.repository import ANN, START, Repository

BOB = "Bob Ray <bob@example.org>"
EXPECTED_WORK = (BranchCommit(ANN, START + timedelta(days=1), 2, 0), BranchCommit(BOB, START + timedelta(days=2), 1, 1))


@pytest.fixture
def repo(tmp_path):
    """`topic` has two commits and a merge of `main`, and is not yet squashed."""
    repo = Repository(tmp_path / "shop")
    repo.commit("Start")
    repo.run_git("switch", "--quiet", "--create", "topic")
    repo.commit("Draft", {"a.py": "a\nb\n", "go.sum": "x\n"}, date=START + timedelta(days=1))
    repo.commit("Finish", {"a.py": "a\nc\n"}, author=BOB, date=START + timedelta(days=2))
    repo.run_git("switch", "--quiet", "main")
    repo.commit("Meanwhile")
    repo.run_git("switch", "--quiet", "topic")
    repo.merge("main")
    repo.run_git("switch", "--quiet", "main")
    return repo


def get_branch_work(items):
    return {item.title: item.branch_work for item in items.values() if item.branch_work}


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("refs/pull/7/head", "Cart (#7)"),
        ("refs/remotes/origin/pr/7", "Cart (#7)"),
        ("refs/merge-requests/7/head", "Cart\n\nSee merge request acme/shop!7"),
        ("refs/remotes/origin/merge-requests/7", "Cart (!7)"),
    ],
)
def test_ref_that_arrives_later_adds_only_the_branch_work(repo, ref, message):
    store = GitStore()
    repo.commit(message, {"a.py": "a\nc\n"})
    previous_items = store.sync(repo.path).copy()
    repo.run_git("update-ref", ref, "topic")
    assert store.sync(repo.path) == read_items(repo.path)
    assert [item.branch_work for item in store.emitted_items] == [EXPECTED_WORK]
    assert {item_id: replace(item, branch_work=None) for item_id, item in store.items.items()} == previous_items


def test_branch_work_is_read_once_follows_the_settings_and_outlives_its_ref(repo):
    store = GitStore()
    repo.commit("Cart (#7)", {"a.py": "a\nc\n"})
    repo.run_git("update-ref", "refs/pull/7/head", "topic")
    store.sync(repo.path, Settings(graph=GraphSettings(generated_paths=("!go.sum",))))
    assert get_branch_work(store.items)["Cart (#7)"][0].added == 3
    store.sync(repo.path)
    repo.commit("Next")
    store.sync(repo.path)
    assert [item.title for item in store.emitted_items] == ["Next"]
    repo.run_git("update-ref", "-d", "refs/pull/7/head")
    (repo.path / ".mailmap").write_text("# Forces a reread.\n")
    assert get_branch_work(store.sync(repo.path)) == {"Cart (#7)": EXPECTED_WORK}


def test_stacked_branch_does_not_repeat_the_commits_below_it(repo):
    repo.run_git("update-ref", "refs/pull/7/head", "topic")
    repo.run_git("switch", "--quiet", "topic")
    repo.run_git("update-ref", "refs/pull/8/head", repo.commit("Stacked", {"b.py": "b\n"}))
    repo.run_git("switch", "--quiet", "main")
    repo.commit("Cart (#7)", {"a.py": "a\nc\n"})
    repo.commit("Tax (#8)", {"b.py": "b\n"})
    work = get_branch_work(read_items(repo.path))
    assert (work["Cart (#7)"], len(work["Tax (#8)"])) == (EXPECTED_WORK, 1)


def test_unrelated_pull_request_with_the_same_number_is_ignored(repo):
    repo.run_git("update-ref", "refs/pull/7/head", "topic")
    repo.commit("Imported (#7)", {"other.py": "a\n"})
    assert get_branch_work(read_items(repo.path)) == {}


def test_partial_mirror_is_read_without_branch_work(repo, tmp_path):
    repo.run_git("update-ref", "refs/pull/7/head", "topic")
    repo.commit("Cart (#7)", {"a.py": "a\nc\n"})
    items = read_items(repo.clone(tmp_path / "mirror", "--mirror", "--filter=blob:none").path)
    assert (len(items), get_branch_work(items)) == (3, {})
