"""A clone that lacks synced history deletes none of it. A known rewrite does."""

import random
import shutil

import pytest

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.git_store import GitStore, read_items
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.repository import Repository

CLONE_OPTIONS = ["--depth=1", "--depth=2", "--filter=blob:none", "--filter=tree:0", "--single-branch"]


def merge_pull(repo, number):
    repo.run_git("switch", "--quiet", "--force-create", "topic")
    repo.commit(f"Draft {number}")
    repo.commit(f"Finish {number}")
    repo.run_git("switch", "--quiet", "main")
    repo.merge("topic", f"Pull (#{number})")


@pytest.fixture
def upstream(tmp_path):
    repo = Repository(tmp_path / "upstream")
    repo.commit("Start")
    merge_pull(repo, 1)
    repo.commit("Last")
    return repo


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop"


@pytest.fixture
def store(upstream, path):
    store = GitStore()
    store.sync(upstream.clone(path).path)
    return store


@pytest.mark.parametrize("option", [*CLONE_OPTIONS, "--depth=3"])
def test_incomplete_clone_changes_no_item_even_if_all_are_read_again(upstream, path, store, option):
    expected_items = store.items.copy()
    upstream.clone(path, option)
    (path / ".mailmap").write_text("# Forces a reread.\n")
    assert store.sync(path) == expected_items


def test_shallow_clone_with_a_gap_adds_its_commits_and_deepening_ends_as_a_clean_sync(upstream, path, store):
    expected_items = store.items.copy()
    merge_pull(upstream, 2)
    upstream.commit("Newest")
    clone = upstream.clone(path, "--depth=1")
    assert store.sync(path).items() > expected_items.items()
    clone.run_git("fetch", "--quiet", "--unshallow")
    assert (store.sync(path), store.notes) == (read_items(path), [])


def test_shallow_fetch_into_a_complete_clone_deletes_nothing(upstream, path, store):
    expected_items = store.items.copy()
    upstream.commit("Newest")
    upstream.run_git("-C", path, "fetch", "--quiet", "--depth=1")
    assert store.sync(path).items() > expected_items.items()


@pytest.mark.parametrize("is_before_rewrite", [False, True])
def test_older_clone_deletes_nothing(upstream, path, store, tmp_path, is_before_rewrite):
    shutil.move(path, tmp_path / "older")
    if is_before_rewrite:
        upstream.run_git("reset", "--quiet", "--hard", "HEAD^")
    upstream.commit("Newest")
    expected_items = store.sync(upstream.clone(path).path).copy()
    assert expected_items == read_items(path)
    shutil.rmtree(path)
    shutil.move(tmp_path / "older", path)
    assert store.sync(path).items() >= expected_items.items()
    assert "Kept 1 item" in store.notes[0]
    upstream.run_git("-C", path, "fetch", "--quiet")
    assert store.sync(path) == expected_items


@pytest.mark.parametrize("origin", [None, "https://example.org/acme/other"])
@pytest.mark.parametrize("options", [[], ["--depth=1"]], ids=str)
def test_different_repository_at_the_same_path_deletes_and_overwrites_nothing(path, store, tmp_path, origin, options):
    expected_items = store.items.copy()
    other = Repository(tmp_path / "other")
    other.commit("Other start", date="2025-01-01T00:00:00Z")
    merge_pull(other, 1)
    other.commit("Other end", date="2025-01-02T00:00:00Z")
    for clone_options in (options, []):
        clone = other.clone(path, *clone_options)
        if origin:
            clone.run_git("remote", "set-url", "origin", origin)
        assert store.sync(path).items() > expected_items.items()
        other.commit("Other addition", date="2025-01-03T00:00:00Z")
    assert "another repository" in store.notes[0]


@pytest.mark.parametrize("has_replacement", [False, True])
@pytest.mark.parametrize("options", [[], ["--depth=3"]], ids=str)
def test_fetched_force_push_deletes_the_dropped_commit(upstream, path, store, options, has_replacement):
    clone = upstream.clone(path, *options)
    store.sync(path)
    upstream.run_git("reset", "--quiet", "--hard", "HEAD^")
    if has_replacement:
        upstream.commit("Instead")
    clone.run_git("fetch", "--quiet")
    assert store.sync(path) == read_items(upstream.clone(path).path)
    assert "Last" not in store.list_titles()


def test_rewrite_behind_a_shallow_clone_deletes_once_it_is_deepened(upstream, path, store):
    upstream.run_git("reset", "--quiet", "--hard", "HEAD^")
    upstream.commit("Instead")
    clone = upstream.clone(path, "--depth=1")
    store.sync(path)
    assert "Last" in store.list_titles()
    clone.run_git("fetch", "--quiet", "--unshallow")
    assert store.sync(path) == read_items(path)


def test_renamed_origin_of_a_shallow_clone_counts_each_commit_once_with_its_files(upstream, path, store):
    expected_files = {item.title: item.files for item in store.items.values()}
    upstream.clone(path, "--depth=1").run_git("remote", "set-url", "origin", "https://example.org/acme/store")
    assert {item.title: item.files for item in store.sync(path).values()} == expected_files
    assert len(store.items) == len(expected_files)


@pytest.mark.parametrize("is_upgrade", [False, True])
def test_repository_keeps_its_name_when_its_directory_is_renamed(path, store, is_upgrade):
    expected_items = store.items.copy()
    if is_upgrade:
        store.downgrade_cursor()
    assert store.sync(path.rename(path.with_name("renamed"))) == expected_items


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 16))])
def test_any_sequence_of_clones_and_crashes_loses_nothing_and_ends_as_a_clean_sync(upstream, path, store, seed):
    rng = random.Random(seed)
    for number in range(2, 9):
        if rng.random() < 0.5:
            merge_pull(upstream, number)
        if rng.random() < 0.5:
            upstream.commit(f"Direct {number}")
        previous_items = store.items.copy()
        store.sync(upstream.clone(path, rng.choice(CLONE_OPTIONS)).path, crash_at_batch=rng.choice([None, None, 1, 2]))
        assert all(len(store.items[key].files or ()) >= len(item.files or ()) for key, item in previous_items.items())
    assert store.sync(upstream.clone(path).path) == read_items(path)


def test_damaged_git_directory_does_not_open_the_enclosing_repository(upstream):
    (upstream.path / "inner/.git").mkdir(parents=True)
    with pytest.raises(InputError, match="inner is no longer a git repository"):
        read_items(upstream.path / "inner")


@pytest.mark.slow
def test_source_that_lost_its_git_directory_is_an_error_and_keeps_its_items(project):
    Repository(project.directory / "outer").commit("Confidential")
    inner = Repository(project.directory / "outer/inner")
    inner.commit("Public", {"src/a.py": "a\n"})
    Pipeline().sync(["outer/inner/src"])
    shutil.rmtree(inner.path / ".git")
    for sources in ([], ["outer/inner"], ["outer/inner/src"]):
        with pytest.raises(InputError, match="inner is no longer a git repository"):
            Pipeline().sync(sources)
    assert project.fetch_rows("SELECT repo, title FROM work_items") == [("inner", "Public")]


@pytest.mark.slow
def test_project_that_is_renamed_and_cloned_shallowly_keeps_its_ids_and_sizes(project, upstream, monkeypatch):
    query = "SELECT repo, sum(effort_lines) FROM work_unit_effort GROUP BY repo"
    upstream.clone(project.directory / "clone")
    (project.directory / "clone/.git").rename(project.directory / ".git")
    project.run(".")
    expected_rows = project.fetch_rows(query)
    release_engine()
    directory = project.directory.rename(project.directory.with_suffix(".renamed"))
    variables = {name: value for name, value in project.variables.items() if name != "MATERIALIZE_HOME"}
    project = Project(directory, **variables).enter(monkeypatch)
    shutil.rmtree(directory / ".git")
    (upstream.clone(directory / "clone", "--depth=1").path / ".git").rename(directory / ".git")
    project.run(".")
    assert project.fetch_rows(query) == expected_rows
    assert expected_rows[0][1] == 4
