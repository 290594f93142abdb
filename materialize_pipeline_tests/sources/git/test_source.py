"""The items that the git source reads from each kind of repository and clone."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from materialize_pipeline.domain.items import FileChange
from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.settings import Environment, GitSettings, Settings
from materialize_pipeline.sources.git import GitSource
from materialize_pipeline_tests.support.git_store import GitStore, read_items
from materialize_pipeline_tests.support.repository import Repository

LINES = "".join(f"line {index}\n" for index in range(50))


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "shop", origin="git@github.com:Acme/Shop.git")


def clone_repository(repo, *options):
    return repo.clone(repo.path.parent / "clone", *options).path


def get_line_counts(items):
    return {item.title: {file.path: file.added + file.deleted for file in item.files or ()} for item in items.values()}


def write_raw_commit(repo, author, message=b"Odd", committer=b"Ann <a@example.org> 1700000000 +0000"):
    """Write a commit object that `git commit` would reject or normalize, and return its item."""
    header = f"tree {repo.run_git('rev-parse', 'HEAD^{tree}')}\nparent {repo.run_git('rev-parse', 'HEAD')}\n".encode()
    content = header + b"author " + author + b"\ncommitter " + committer + b"\n\n" + message
    sha = repo.run_git("hash-object", "-t", "commit", "-w", "--literally", "--stdin", input=content)
    repo.run_git("update-ref", "HEAD", sha)
    return read_items(repo.path)[f"acme/shop@{sha}"]


def test_commit_item_has_message_author_local_date_files_and_url(repo):
    sha = repo.commit("Add a cart\n\nIt holds things.\n", {"cart.py": "a\nb\n"}, date="2024-03-01T23:30:00-08:00")
    (item,) = read_items(repo.path).values()
    assert (item.id, item.repo, item.author) == (f"acme/shop@{sha}", "acme/shop", "Ann Lee <ann@example.org>")
    assert (item.title, item.body, item.files) == ("Add a cart", "It holds things.", (FileChange("cart.py", 2, 0),))
    assert item.created_at.isoformat() == "2024-03-01T23:30:00-08:00"
    assert item.url == f"https://github.com/Acme/Shop/commit/{sha}"


def test_any_directory_of_a_repository_resolves_to_the_same_source(repo):
    repo.commit("Start", {"src/a.py": "a\n"})
    paths = repo.path, repo.path / "src", repo.path / ".git"
    assert {GitSource(path, Settings()).name for path in paths} == {str(repo.path)}


def test_bare_clones_linked_work_trees_and_sha256_repositories_are_read(repo, tmp_path):
    repo.commit("Start", {"a.py": LINES})
    repo.run_git("worktree", "add", "--quiet", tmp_path / "linked")
    assert read_items(tmp_path / "linked") == read_items(repo.path)
    assert get_line_counts(read_items(clone_repository(repo, "--bare"))) == {"Start": {"a.py": 50}}
    shutil.rmtree(repo.path / ".git")
    repo.run_git("init", "--quiet", "--object-format=sha256")
    sha = repo.commit("Start")
    assert list(read_items(repo.path)) == [f"shop@{sha}"] and len(sha) == 64


def test_invalid_input_error_names_the_cause(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    for path, expected_message in (
        (tmp_path / "no", "not a directory"),
        (tmp_path, "not a git repository"),
        (repo.path, "empty"),
    ):
        with pytest.raises(InputError, match=expected_message):
            GitSource(path, Settings())
    repo.commit("Start")
    with pytest.raises(InputError, match="no branch 'gone'"):
        GitSource(repo.path, Settings(git=GitSettings(branches={"acme/shop": "gone"})))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(PipelineError, match="needs git"):
        GitSource(repo.path, Settings())


def test_variables_and_working_directory_come_from_the_settings(repo, tmp_path, monkeypatch):
    sha = repo.commit("Start")
    settings = Settings(environment=Environment(working_directory=tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path.parent)
    assert list(read_items(Path("shop"), settings)) == [f"acme/shop@{sha}"]


def test_missing_commit_object_is_an_error(repo):
    first_sha = repo.commit("Start")
    repo.commit("More")
    (repo.path / ".git/objects" / first_sha[:2] / first_sha[2:]).unlink()
    with pytest.raises(PipelineError, match="git fsck"):
        read_items(repo.path)


def test_only_one_branch_is_read(repo):
    repo.commit("Start")
    repo.run_git("switch", "--quiet", "--create", "stable")
    repo.commit("Backport")
    repo.run_git("switch", "--quiet", "main")
    assert set(get_line_counts(read_items(repo.path))) == {"Start"}
    assert set(get_line_counts(read_items(repo.path, Settings(git=GitSettings(branches={"Acme/Shop": "stable"}))))) == {
        "Start",
        "Backport",
    }


def test_renames_count_only_edits_and_binaries_and_submodules_count_no_lines(repo):
    sha = repo.commit("Start", {"a.py": LINES})
    repo.commit("Move", {"a.py": None, "lib/b.py": LINES + "more\n", "logo.png": b"\0\1\n"})
    repo.run_git("update-index", "--add", "--cacheinfo", f"160000,{sha},module")
    repo.run_git("commit", "--quiet", "--message", "Add a submodule")
    line_counts = get_line_counts(read_items(repo.path))
    assert (line_counts["Move"], line_counts["Add a submodule"]) == ({"lib/b.py": 1, "logo.png": 0}, {"module": 0})


def test_special_characters_in_paths_are_preserved(repo):
    names = ["tab\there", "new\nline", ":colon", "1\t2\tx", 'q"uote', "a => b", "日本語", "-dash"]
    repo.commit("Odd", dict.fromkeys([*names, "latin\udce9"], "a\n"))
    assert get_line_counts(read_items(repo.path)) == {"Odd": dict.fromkeys([*names, "latin\ufffd"], 1)}


def test_empty_and_undecodable_messages_are_read(repo):
    empty_sha = repo.commit("", {})
    assert read_items(repo.path)[f"acme/shop@{empty_sha}"].title == ""
    item = write_raw_commit(repo, b"Ren\xe9 <r@example.org> 1700000000 +0000", b"Caf\xe9\r\n\r\nBody\r\n")
    assert (item.title, item.body, item.author) == ("Caf\ufffd", "Body", "Ren\ufffd <r@example.org>")
    repo.run_git("config", "i18n.commitEncoding", "ISO-8859-1")
    latin1_sha = repo.commit(b"Caf\xe9")
    assert read_items(repo.path)[f"acme/shop@{latin1_sha}"].title == "Café"


@pytest.mark.parametrize("date", [b"0 +0000", b"99999999999999999999 +0000", b"-5 +0000", b"", b"1700000000 +9999"])
def test_invalid_author_date_falls_back_to_the_committer_date(repo, date):
    repo.commit("Start")
    item = write_raw_commit(repo, b"Ann <a@example.org> " + date)
    assert item.created_at.isoformat() == datetime.fromtimestamp(1_700_000_000, UTC).isoformat()


def test_mailmap_applies_in_work_trees_and_bare_clones(repo):
    repo.commit("Start", {".mailmap": "Ann Lee <ann@example.org> <al@home.example>\n"}, author="al <al@home.example>")
    for path in (repo.path, clone_repository(repo, "--bare")):
        assert [item.author for item in read_items(path).values()] == ["Ann Lee <ann@example.org>"]


def test_attributes_mark_generated_files_in_all_history(repo):
    repo.commit("Start", dict.fromkeys(["api.py", "ext/a.py", "ext/ours.py", "web/app.js", "app.py"], "a\n"))
    root_attributes = "api.py linguist-generated=true\next/** linguist-vendored\next/ours.py -linguist-vendored\n"
    repo.commit("Declare", {".gitattributes": root_attributes, "web/.gitattributes": "*.js -diff\n"})
    for path in (repo.path, clone_repository(repo, "--bare")):
        generated = {file.path for item in read_items(path).values() for file in item.files if file.generated}
        assert generated == {"api.py", "ext/a.py", "web/app.js"}


def test_user_configuration_changes_no_item_and_runs_no_command(repo, tmp_path, monkeypatch):
    repo.commit("Start", {"a.py": LINES, ".gitattributes": "*.py diff=mine filter=mine\n"})
    repo.commit("Café", {"a.py": None, "b.py": LINES})
    expected_items = read_items(repo.path)
    repo.run_git("notes", "add", "--message", "A note")
    repo.run_git("replace", "--graft", "HEAD")
    marker_command = f"touch {tmp_path / 'ran'}"
    options = {
        **dict.fromkeys(["diff.mine.textconv", "diff.external", "filter.mine.clean", "core.fsmonitor"], marker_command),
        "log.showRoot": "false",
        "diff.renames": "false",
        "color.ui": "always",
        "log.showSignature": "true",
        "i18n.logOutputEncoding": "UTF-16",
        "format.pretty": "oneline",
        "core.bigFileThreshold": "1",
    }
    for name, value in options.items():
        repo.run_git("config", name, value)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(repo.path / ".git/config"))
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert read_items(repo.path) == expected_items
    assert not (tmp_path / "ran").exists()


def test_shallow_boundary_counts_no_lines_until_the_clone_is_deepened(repo):
    for index in range(3):
        repo.commit(f"Step {index}", {f"{index}.py": LINES})
    shallow_clone, store = clone_repository(repo, "--depth=2"), GitStore()
    assert get_line_counts(store.sync(shallow_clone)) == {"Step 1": {}, "Step 2": {"2.py": 50}}
    assert "shallow" in store.notes[0]
    repo.run_git("-C", shallow_clone, "fetch", "--quiet", "--depth=3")
    assert get_line_counts(store.sync(shallow_clone)) == get_line_counts(read_items(repo.path))
    assert store.notes == []


def test_merge_at_a_shallow_boundary_is_not_a_commit_item(repo):
    repo.commit("Start")
    repo.run_git("switch", "--quiet", "--create", "topic")
    repo.commit("Work")
    repo.run_git("switch", "--quiet", "main")
    repo.merge("topic")
    repo.commit("After")
    assert set(get_line_counts(read_items(clone_repository(repo, "--depth=2")))) == {"After"}


def test_missing_blob_affects_only_its_own_line_count_and_is_never_fetched(repo):
    repo.commit("Start", {"small.py": "a\n"})
    repo.commit("Big", {"big.txt": LINES * 10, "small.py": "a\nb\n"})
    repo.commit("Shrink", {"big.txt": "a\n"})
    partial_clone, store = clone_repository(repo, "--bare", "--filter=blob:limit=1k"), GitStore()
    original_files = sorted(partial_clone.rglob("*"))
    expected = {"Start": {"small.py": 1}, "Big": {"big.txt": 0, "small.py": 1}, "Shrink": {"big.txt": 0}}
    assert get_line_counts(store.sync(partial_clone)) == expected
    assert "lacks 1 of" in store.notes[0]
    assert sorted(partial_clone.rglob("*")) == original_files
    repo.run_git("-C", partial_clone, "fetch", "--quiet", "--refetch", "--filter=blob:limit=1m", "origin", "main")
    assert get_line_counts(store.sync(partial_clone)) == get_line_counts(read_items(repo.path))


@pytest.mark.parametrize(
    ("option", "expected_top_level"), [("blob:none", {"top.py": 0}), ("tree:1", {"top.py": 0}), ("tree:0", {})], ids=str
)
def test_every_commit_of_a_partial_clone_is_read(repo, option, expected_top_level):
    for index in range(3):
        repo.commit(f"Deep {index}", {"src/a.py": f"{index}\n"})
    repo.commit("Top", {"top.py": "a\n"})
    line_counts = get_line_counts(read_items(clone_repository(repo, "--bare", f"--filter={option}")))
    assert (len(line_counts), line_counts["Top"]) == (4, expected_top_level)
    assert not any(lines for files in line_counts.values() for lines in files.values())
