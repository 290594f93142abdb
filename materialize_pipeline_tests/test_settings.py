import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import KEYS_BY_VARIABLE, load_settings


def test_flags_win_over_the_environment_which_wins_over_the_file(monkeypatch):
    Path("materialize.toml").write_text('model = "file"\nconcurrency = 3\nmax_tokens = 5', encoding="utf-8-sig")
    monkeypatch.setenv("MATERIALIZE_MODEL", "environment")
    monkeypatch.setenv("MATERIALIZE_CONCURRENCY", "4")
    settings = load_settings().apply_flags(model="flag", concurrency=None)
    assert (settings.model, settings.concurrency, settings.max_tokens) == ("flag", 4, 5)
    assert load_settings().apply_flags(model="local").model is None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("modle = 'x'", "modle"),
        ("[llm]\nunits_per_request = 0", "llm.units_per_request"),
        ("model = ", "line 1|end of"),
    ],
)
def test_bad_setting_is_named(text, expected_message):
    Path("materialize.toml").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        load_settings()


def test_home_is_private_and_ignored_by_git():
    home = load_settings().ensure_home()
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert (home / ".gitignore").read_text() == "*\n"


def test_home_among_the_users_own_files_hides_none_of_them(tmp_path):
    (tmp_path / "notes.txt").touch()
    directory = load_settings().apply_flags(home=".").ensure_directory("dagster")
    assert not (tmp_path / ".gitignore").exists()
    assert (stat.S_IMODE(directory.stat().st_mode), (directory / ".gitignore").read_text()) == (0o700, "*\n")


def test_bad_argument_and_missing_settings_file_are_refused(monkeypatch):
    with pytest.raises(InputError, match="concurrency"):
        load_settings().apply_flags(concurrency=0)
    monkeypatch.setenv("MATERIALIZE_CONFIG", "team.toml")
    with pytest.raises(InputError, match=r"team\.toml"):
        load_settings()


@pytest.mark.parametrize(
    "text",
    [
        "model = 'm'",
        "home = 'state'",
        "postgres_url = 'postgresql://example.org/db'",
        "clickhouse_url = 'https://example.org/db'",
        "jira.url = 'https://example.org'",
        "dagster.instance = 'dagster.yaml'",
    ],
)
def test_a_repositorys_own_file_cannot_send_data_or_run_code_until_the_user_names_it(text, monkeypatch):
    for name in KEYS_BY_VARIABLE:
        monkeypatch.delenv(name, raising=False)
    Path("materialize.toml").write_text(text)
    subprocess.run(["git", "init", "-q"], check=True)
    untracked_settings = load_settings()
    subprocess.run(["git", "add", "materialize.toml"], check=True)
    with pytest.raises(InputError, match=f"sets {text.split()[0]}, .*MATERIALIZE_CONFIG"):
        load_settings()
    monkeypatch.setenv("MATERIALIZE_CONFIG", "materialize.toml")
    assert load_settings().config == untracked_settings.config


def test_a_repositorys_harmless_settings_apply_beside_the_users_model(monkeypatch):
    Path("materialize.toml").write_text("model = 'theirs'\ngraph.bots = ['robot']")
    subprocess.run("git init -q && git add materialize.toml", shell=True, check=True)
    monkeypatch.setenv("MATERIALIZE_MODEL", "mine")
    assert (load_settings().model, load_settings().graph.bots) == ("mine", ("robot",))


def test_a_home_that_comes_with_the_repository_is_refused(monkeypatch):
    monkeypatch.delenv("MATERIALIZE_HOME", raising=False)
    subprocess.run(["git", "init", "-q"], check=True)
    (load_settings().ensure_directory("dagster") / "dagster.py").touch()
    subprocess.run(["git", "add", "."], check=True)
    assert load_settings().home == ".materialize"
    shutil.rmtree(".materialize/dagster/.git")  # Git adds no file of a nested repository.
    subprocess.run(["git", "add", "--force", "."], check=True)
    with pytest.raises(InputError, match="Set MATERIALIZE_HOME"):
        load_settings()


def test_settings_keep_the_environment_of_their_loading_and_never_print_it(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", " sk-secret ")
    settings = load_settings()
    monkeypatch.chdir("/")
    monkeypatch.delenv("OPENAI_API_KEY")

    settings = settings.apply_flags(model="m")
    assert (settings.ensure_home(), settings.environment.get("OPENAI_API_KEY")) == (
        tmp_path / ".materialize",
        "sk-secret",
    )
    assert "sk-secret" not in repr(settings)


def test_settings_file_cannot_replace_the_environment():
    Path("materialize.toml").write_text("[environment.variables]\nOPENAI_BASE_URL = 'https://example.org'")
    with pytest.raises(InputError, match="unknown field `environment`"):
        load_settings()
