"""A repeated sync reads only new commits, and its result equals that of one clean sync."""

import random

import msgspec
import pytest

from materialize_pipeline.settings import GitSettings, Settings
from materialize_pipeline.sources.git import GitSource, log, plan, source
from materialize_pipeline_tests.support.git_store import GitStore, read_items
from materialize_pipeline_tests.support.repository import Repository


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_BATCH_COMMITS", 2)
    monkeypatch.setattr(log, "COMMITS_PER_PROCESS", 3)
    repo = Repository(tmp_path / "shop")
    repo.commit("Start")
    return repo


def merge_topic_branch(repo, message, base="HEAD"):
    repo.run_git("switch", "--quiet", "--force-create", "topic", base)
    repo.commit("Work")
    repo.run_git("switch", "--quiet", "main")
    repo.merge("topic", message)


def test_second_sync_walks_and_emits_only_new_commits(repo, monkeypatch):
    merge_topic_branch(repo, "Old (#1)")
    store = GitStore()
    store.sync(repo.path)
    assert GitSource(repo.path, Settings()).is_unchanged(store.cursor)
    merge_topic_branch(repo, "New (#2)")
    revision_counts, read_revisions = [], plan.read_revisions

    def record_revision_count(*args):
        revisions = read_revisions(*args)
        revision_counts.append(len(revisions))
        return revisions

    monkeypatch.setattr(plan, "read_revisions", record_revision_count)
    store.sync(repo.path)
    assert [item.title for item in store.emitted_items] == ["Work", "New"]
    assert revision_counts == [2]


def test_cursor_of_release_0_1_0_causes_one_reread_for_the_cleaned_sizes(repo):
    repo.run_git("remote", "add", "origin", "https://github.com/acme/shop")
    store = GitStore()
    store.sync(repo.path)
    store.cursor = msgspec.json.encode(
        {
            "tip": repo.run_git("rev-parse", "HEAD"),
            "surroundings": "f455e94f2024d1594514",
            "reading": "76d09d762975ea35ca31",
            "items": 1,
            "missing": 0,
            "packs": (repo.path / ".git/objects/pack").stat().st_mtime_ns,
        }
    ).decode()
    repo.commit("Next")
    assert store.sync(repo.path) == read_items(repo.path)
    assert [item.title for item in store.emitted_items] == ["Start", "Next"]


def test_force_push_removes_dropped_items_and_rereads_no_commit(repo):
    merge_topic_branch(repo, "Dropped (#1)")
    store = GitStore()
    store.sync(repo.path)
    repo.run_git("reset", "--quiet", "--hard", "HEAD^")
    repo.commit("Instead")
    repo.run_git("branch", "--delete", "--force", "topic")
    repo.run_git("reflog", "expire", "--expire=all", "--all")
    repo.run_git("prune")
    assert {item.title for item in store.sync(repo.path).values()} == {"Start", "Instead"}
    assert [item.title for item in store.emitted_items] == ["Instead"]


def test_crash_is_detected_after_the_branch_is_reset_to_the_previous_tip(repo):
    store = GitStore()
    original_items = store.sync(repo.path).copy()
    repo.commit("Dropped")
    assert len(store.sync(repo.path, crash_at_batch=2)) == 2
    repo.run_git("reset", "--quiet", "--hard", "HEAD^")
    assert store.sync(repo.path) == original_items


def test_items_stored_after_the_cursor_are_removed(repo):
    store = GitStore()
    store.sync(repo.path)
    stale_cursor = store.cursor
    repo.commit("Dropped")
    store.sync(repo.path)
    store.cursor = stale_cursor
    repo.run_git("reset", "--quiet", "--hard", "HEAD^")
    repo.commit("Instead")
    assert store.sync(repo.path) == read_items(repo.path)


def test_interrupted_first_sync_resumes(repo):
    for index in range(4):
        repo.commit(f"Step {index}")
    store = GitStore()
    store.sync(repo.path, crash_at_batch=3)
    assert len(store.sync(repo.path)) == 5
    assert [item.title for item in store.emitted_items] == ["Step 3"]


METADATA_CHANGES = {
    "mailmap": lambda repo: (repo.path / ".mailmap").write_text("Ann L. <ann@example.org>\n"),
    "attributes": lambda repo: (repo.path / ".gitattributes").write_text("*.py linguist-generated\n"),
    "origin": lambda repo: repo.run_git("config", "remote.origin.url", "git@github.com:acme/shop"),
}


@pytest.mark.parametrize("change", METADATA_CHANGES)
def test_metadata_change_updates_the_items(repo, change):
    store = GitStore()
    original_items = store.sync(repo.path).copy()
    METADATA_CHANGES[change](repo)
    assert store.sync(repo.path) == read_items(repo.path) != original_items


def test_changed_branch_setting_updates_the_items(repo):
    repo.run_git("branch", "stable")
    repo.commit("Trunk")
    store = GitStore()
    store.sync(repo.path)
    assert len(store.sync(repo.path, Settings(git=GitSettings(branches={"shop": "stable"})))) == 1


def test_irrelevant_attributes_cause_no_reread(repo):
    store = GitStore()
    store.sync(repo.path)
    repo.commit("Line endings", {".gitattributes": "* text=auto\n"})
    store.sync(repo.path)
    assert [item.title for item in store.emitted_items] == ["Line endings"]


def apply_random_change(repo, rng):
    ancestor = rng.choice(repo.run_git("rev-list", "HEAD").split())
    action = rng.choice(["commit", "pull", "pull", "sync", "foxtrot", "reset", "metadata"])
    if action == "commit":
        repo.commit("Direct", date=f"{rng.randint(2020, 2026)}-01-01T00:00:00Z")
    elif action in ("pull", "sync"):
        merge_topic_branch(
            repo, f"Merge pull request #{rng.randint(1, 4)} from ann/topic" if action == "pull" else None, ancestor
        )
    elif action == "foxtrot":
        repo.run_git("branch", "--force", "upstream")
        repo.run_git("reset", "--quiet", "--hard", ancestor)
        repo.commit("Local")
        repo.merge("upstream", rng.choice([None, "Gather (#5)"]))
    elif action == "reset":
        repo.run_git("reset", "--quiet", "--hard", ancestor)
    else:
        rng.choice(list(METADATA_CHANGES.values()))(repo)


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))])
def test_any_sequence_of_changes_syncs_and_crashes_equals_one_clean_sync(repo, seed):
    rng, store = random.Random(seed), GitStore()
    (repo.path / ".git/info").mkdir(exist_ok=True)
    (repo.path / ".git/info/exclude").write_text(".*\n")
    for _ in range(12):
        apply_random_change(repo, rng)
        if rng.random() < 0.3:
            store.sync(repo.path, crash_at_batch=rng.randint(1, 3))
        elif rng.random() < 0.7:
            assert store.sync(repo.path) == read_items(repo.path)
    assert store.sync(repo.path) == read_items(repo.path)
