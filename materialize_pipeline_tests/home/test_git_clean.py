import shutil
import subprocess

import pytest

from materialize_pipeline_tests.support.homes import use_home

STORE_NAMES = ("clickhouse", "dagster", "postgres")


def run_git(directory, *arguments):
    argv = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.org", *arguments]
    return subprocess.run(argv, cwd=directory, check=True, capture_output=True, text=True).stdout


def create_repository(directory):
    directory.mkdir(exist_ok=True)
    (directory / "app.py").touch()
    run_git(directory, "init", "-q")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", "Start")
    return directory


def create_home_of_0_1_0(home):
    for directory in home, *(home / name for name in STORE_NAMES):
        directory.mkdir(parents=True)
        (directory / ".gitignore").write_text("*\n")


def assert_stores_survive_cleaning(repository, home):
    files = [home / name / "rows" for name in STORE_NAMES]
    for file in files:
        file.touch()
    for command in ("status",), ("clean", "-fdx"), ("clean", "-fdX"), ("stash", "--all"):
        run_git(repository, *command)
        run_git(repository, "add", "-A")
        assert run_git(repository, "status", "--porcelain") == ""
        assert all(file.exists() for file in files)


@pytest.mark.parametrize("home", [".materialize", ".", "var/a [odd]* name"])
def test_new_home_survives(tmp_path, home):
    settings = use_home(create_repository(tmp_path), MATERIALIZE_HOME=home)
    for name in STORE_NAMES:
        settings.ensure_directory(name)
    assert_stores_survive_cleaning(tmp_path, tmp_path / home)
    (tmp_path / "notes.txt").touch()
    assert run_git(tmp_path, "status", "--porcelain") == "?? notes.txt\n"


def test_all_stores_of_a_0_1_0_home_survive_after_one_is_used(tmp_path):
    create_home_of_0_1_0(create_repository(tmp_path) / ".materialize")
    use_home(tmp_path)
    assert_stores_survive_cleaning(tmp_path, tmp_path / ".materialize")


def test_home_in_a_linked_worktree_survives(tmp_path):
    run_git(create_repository(tmp_path / "main"), "worktree", "add", "../linked")
    create_home_of_0_1_0(tmp_path / "linked" / ".materialize")
    use_home(tmp_path / "linked")
    assert_stores_survive_cleaning(tmp_path / "linked", tmp_path / "linked" / ".materialize")


def test_home_outlives_its_repository_and_is_hidden_from_the_next(tmp_path):
    create_home_of_0_1_0(create_repository(tmp_path) / ".materialize")
    use_home(tmp_path)
    run_git(tmp_path, "clean", "-fdx")
    use_home(tmp_path)
    shutil.rmtree(tmp_path / ".git")
    assert run_git(create_repository(tmp_path), "ls-files") == "app.py\n"
    use_home(tmp_path)
    use_home(tmp_path)
    assert (tmp_path / ".git" / "info" / "exclude").read_text().count("materialize") == 1
    assert_stores_survive_cleaning(tmp_path, tmp_path / ".materialize")
