import os
import subprocess
from pathlib import Path

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import load_settings
from materialize_pipeline_tests.support.homes import load_settings_in, use_home


def test_subdirectory_uses_the_home_and_settings_of_its_project_and_only_creation_is_announced(tmp_path, capsys):
    Path("materialize.toml").write_text("concurrency = 3")
    use_home(tmp_path)
    assert capsys.readouterr().err == f"Created a new home in {tmp_path / '.materialize'}.\n"
    settings = use_home(tmp_path / "src" / "app")
    assert (settings.home_directory, settings.concurrency) == (tmp_path / ".materialize", 3)
    assert capsys.readouterr().err == ""


def test_new_home_is_at_the_top_of_the_work_tree_unless_that_is_the_users_directory(tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    assert load_settings_in(tmp_path / "src").home_directory == tmp_path / ".materialize"
    assert load_settings_in(tmp_path / "src", HOME=tmp_path).home_directory == tmp_path / "src" / ".materialize"


def test_nearest_home_wins(tmp_path):
    use_home(tmp_path / "inner")
    use_home(tmp_path)
    assert load_settings_in(tmp_path / "inner" / "src").home_directory == tmp_path / "inner" / ".materialize"


def test_relative_paths_in_the_file_start_from_the_project_and_in_the_home_variable_from_the_caller(tmp_path):
    Path("materialize.toml").write_text("home = 'state'")
    directory = tmp_path / "src"
    assert load_settings_in(directory).home_directory == tmp_path / "state"
    assert load_settings_in(directory, MATERIALIZE_CONFIG="materialize.toml").home_directory == tmp_path / "state"
    assert load_settings_in(directory, MATERIALIZE_HOME="other").home_directory == directory / "other"


def test_another_users_project_is_not_adopted(tmp_path, monkeypatch):
    Path("materialize.toml").write_text("concurrency = 3")
    use_home(tmp_path)
    other_uid = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_uid)
    settings = load_settings_in(tmp_path / "src")
    assert (settings.home_directory, settings.concurrency) == (tmp_path / "src" / ".materialize", 16)


@pytest.mark.parametrize(("name", "text"), [(".materialize/dagster/code.py", ""), ("materialize.toml", "model = 'm'")])
def test_tracked_home_and_settings_are_also_refused_from_a_subdirectory(tmp_path, name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    subprocess.run("git init -q && git add .", shell=True, check=True)
    with pytest.raises(InputError, match="comes with this git repository"):
        load_settings_in(tmp_path / "src")


def test_loading_creates_nothing(tmp_path):
    load_settings()
    assert list(tmp_path.iterdir()) == []
