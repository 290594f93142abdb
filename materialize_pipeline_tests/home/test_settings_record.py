import os
import shutil
import subprocess

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.home.settings_record import RECORD_DIRECTORY
from materialize_pipeline.orchestration.home import build_child_environment
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.homes import load_settings_in, use_home
from materialize_pipeline_tests.support.records import make_fixes


def create_project(directory, concurrency=3, **variables):
    directory.mkdir()
    (directory / "materialize.toml").write_text(f"concurrency = {concurrency}")
    return use_home(directory, **variables).home_directory


def test_home_uses_its_file_from_a_directory_with_none_or_another(tmp_path, capsys):
    home = create_project(tmp_path / "shop", MATERIALIZE_HOME=tmp_path / "home")
    create_project(tmp_path / "other", concurrency=5)
    assert use_home(tmp_path / "cron", MATERIALIZE_HOME=home).concurrency == 3
    assert use_home(tmp_path / "other", MATERIALIZE_HOME=home).concurrency == 3
    assert f"and not those in {tmp_path / 'other'}" in capsys.readouterr().err


def test_named_file_wins_but_replaces_only_a_missing_one(tmp_path):
    home = create_project(tmp_path / "shop")
    (file := tmp_path / "trial.toml").write_text("concurrency = 5")
    assert use_home(home.parent, MATERIALIZE_CONFIG=file).concurrency == 5
    assert use_home(home.parent).concurrency == 3
    (home.parent / "materialize.toml").unlink()
    use_home(home.parent, MATERIALIZE_CONFIG=file)
    assert use_home(home.parent).concurrency == 5


def test_file_follows_a_copied_or_renamed_project(tmp_path):
    create_project(tmp_path / "shop")
    copy = shutil.copytree(tmp_path / "shop", tmp_path / "copy")
    renamed = (tmp_path / "shop").rename(tmp_path / "renamed")
    for directory in copy, renamed:
        settings = use_home(tmp_path / "cron", MATERIALIZE_HOME=directory / ".materialize")
        assert settings.config_file == directory / "materialize.toml"


def test_home_outside_its_project_follows_when_either_moves(tmp_path):
    home = create_project(tmp_path / "shop", MATERIALIZE_HOME=tmp_path / "home")
    renamed = (tmp_path / "shop").rename(tmp_path / "renamed")
    assert use_home(renamed, MATERIALIZE_HOME=home).project_directory == renamed
    (tmp_path / "var").mkdir()
    assert use_home(tmp_path / "cron", MATERIALIZE_HOME=home.rename(tmp_path / "var" / "home")).concurrency == 3


def test_missing_file_is_refused_also_in_a_child_and_each_hint_works(tmp_path):
    directory = create_project(tmp_path / "my shop").parent
    child_variables = build_child_environment(use_home(directory), "postgresql://unused")
    (directory / "materialize.toml").unlink()
    for variables in child_variables, {}:
        with pytest.raises(InputError, match=r"materialize\.toml, which is missing") as error:
            load_settings_in(directory, **variables)
    subprocess.run(str(error.value).splitlines()[1].partition(": ")[2], shell=True, check=True)
    assert use_home(directory).concurrency == 3

    (directory / "materialize.toml").unlink()
    assert f"MATERIALIZE_CONFIG={os.devnull}" in str(error.value)
    use_home(directory, MATERIALIZE_CONFIG=os.devnull)
    assert use_home(directory).concurrency == 16


def test_recorded_file_that_git_tracks_must_still_be_named(tmp_path):
    (tmp_path / "team.toml").write_text("model = 'm'")
    subprocess.run("git init -q && git add .", shell=True, check=True)
    use_home(tmp_path, MATERIALIZE_CONFIG="team.toml")
    with pytest.raises(InputError, match="sets model"):
        load_settings_in(tmp_path)


def test_home_without_a_record_takes_the_file_beside_it_unless_another_competes(tmp_path):
    home = create_project(tmp_path / "shop")
    create_project(tmp_path / "other", concurrency=5)
    shutil.rmtree(home / RECORD_DIRECTORY)
    with pytest.raises(InputError, match="could use the settings in"):
        load_settings_in(tmp_path / "other", MATERIALIZE_HOME=home)
    assert use_home(tmp_path / "cron", MATERIALIZE_HOME=home).concurrency == 3


@pytest.mark.parametrize(
    "toml",
    ["[[rules]]\ncategory = 'docs'\ntitle = 'step 0'", "[taxonomy.a]\nb = 'B'\nc = 'C'"],
    ids=["rule", "taxonomy"],
)
def test_home_without_a_record_refuses_stores_that_show_a_settings_file(project, llm, toml):
    project.configure(toml)
    pipeline = Pipeline(model="m")
    pipeline.sync([project.write(*make_fixes(2))])
    pipeline.build_graph()
    shutil.rmtree(project.directory / ".materialize" / RECORD_DIRECTORY)
    (project.directory / "materialize.toml").unlink()
    with pytest.raises(InputError, match="filled under a taxonomy or rules"):
        project.run(model="m")
    assert llm.received_count == 0
