"""Which branch is read."""

import pytest

from materialize_pipeline.settings import GitSettings, Settings
from materialize_pipeline_tests.support.git_store import GitStore
from materialize_pipeline_tests.support.repository import Repository


@pytest.fixture
def upstream(tmp_path):
    repo = Repository(tmp_path / "upstream")
    repo.commit("First")
    repo.commit("Second")
    return repo


@pytest.fixture(params=["clone", "no origin/HEAD", "no origin"])
def repo(request, upstream, tmp_path):
    if request.param == "no origin":
        return upstream
    clone = upstream.clone(tmp_path / "shop")
    if request.param == "no origin/HEAD":
        clone.run_git("remote", "set-head", "origin", "--delete")
    return clone


def sync_titles(store, repo, settings=None):
    store.sync(repo.path, settings)
    return store.list_titles()


def commit_on_topic_branch(repo):
    repo.run_git("switch", "--quiet", "--create", "topic")
    repo.commit("Private")


@pytest.mark.parametrize("is_upgrade", [False, True])
def test_checkout_neither_deletes_nor_adds_commits(repo, is_upgrade):
    store = GitStore()
    assert (sync_titles(store, repo), store.notes) == (["First", "Second"], [])
    for args in (["--detach", "HEAD^"], ["--create", "old"], ["--create", "topic", "main"]):
        repo.run_git("switch", "--quiet", *args)
        if "topic" in args:
            repo.commit("Private")
        if is_upgrade:
            store.downgrade_cursor()
        assert sync_titles(store, repo) == ["First", "Second"]
        if "--detach" in args:
            assert "main, which is not checked out" in store.notes[0]


def test_first_sync_while_detached_reads_the_trunk(repo):
    repo.run_git("switch", "--quiet", "--detach", "HEAD^")
    assert sync_titles(GitStore(), repo) == ["First", "Second"]


@pytest.mark.parametrize("repo", ["clone", "no origin/HEAD"], indirect=True)
def test_first_sync_does_not_read_an_unpushed_topic_branch(repo):
    commit_on_topic_branch(repo)
    assert sync_titles(GitStore(), repo) == ["First", "Second"]


def test_branch_of_the_first_sync_is_read_without_an_origin(upstream):
    store = GitStore()
    commit_on_topic_branch(upstream)
    store.sync(upstream.path)
    upstream.commit("More")
    upstream.run_git("switch", "--quiet", "main")
    assert sync_titles(store, upstream) == ["First", "More", "Private", "Second"]


def test_detached_clone_without_branches_reads_head_and_deletes_nothing(upstream):
    store = GitStore()
    upstream.run_git("switch", "--quiet", "--detach")
    upstream.run_git("branch", "--delete", "main")
    store.sync(upstream.path)
    upstream.run_git("switch", "--quiet", "--detach", "HEAD^")
    assert sync_titles(store, upstream) == ["First", "Second"]


def test_fetched_commits_are_read_and_unpushed_ones_are_not(upstream, tmp_path):
    clone, store = upstream.clone(tmp_path / "shop"), GitStore()
    clone.commit("Unpushed")
    upstream.commit("Fetched")
    clone.run_git("fetch", "--quiet")
    assert sync_titles(store, clone) == ["Fetched", "First", "Second"]
    assert "origin/main as last fetched" in store.notes[0]
    assert "Unpushed" in sync_titles(GitStore(), clone, Settings(git=GitSettings(branches={"shop": "main"})))


@pytest.mark.parametrize("new_name", ["master", "mainline"])
def test_renamed_branch_is_followed(upstream, new_name):
    store = GitStore()
    store.sync(upstream.path)
    upstream.run_git("branch", "--move", new_name)
    upstream.commit("Third")
    assert sync_titles(store, upstream) == ["First", "Second", "Third"]


def test_single_branch_clone_of_a_topic_is_not_read_in_place_of_the_missing_branch(upstream, tmp_path):
    store = GitStore()
    store.sync(upstream.clone(tmp_path / "shop").path)
    commit_on_topic_branch(upstream)
    upstream.run_git("switch", "--quiet", "main")
    clone = upstream.clone(tmp_path / "shop", "--single-branch", "--branch=topic")
    assert sync_titles(store, clone) == ["First", "Second"]
    assert "main is missing" in store.notes[0]
    upstream.commit("Third")
    assert sync_titles(store, upstream.clone(tmp_path / "shop")) == ["First", "Second", "Third"]


def test_unpushed_commits_that_release_0_1_0_synced_stay_until_they_are_rewritten(upstream, tmp_path):
    clone, store = upstream.clone(tmp_path / "shop"), GitStore()
    clone.commit("Unpushed", {"local.py": "a\n"})
    store.sync(clone.path, Settings(git=GitSettings(branches={"shop": "main"})))
    store.downgrade_cursor()
    assert sync_titles(store, clone) == ["First", "Second", "Unpushed"]
    upstream.commit("Third")
    clone.run_git("pull", "--quiet", "--rebase")
    upstream.run_git("pull", "--quiet", "--ff-only", clone.path, "main")
    clone.run_git("fetch", "--quiet")
    assert store.sync(clone.path) == GitStore().sync(clone.path)
    assert store.list_titles() == ["First", "Second", "Third", "Unpushed"]
