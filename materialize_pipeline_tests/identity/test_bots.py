import pytest

from materialize_pipeline.identity.bots import (
    has_bot_name,
    has_bot_suffix,
    is_bot,
    is_bot_branch,
    is_dependency_bot,
    normalize_bot_login,
)
from materialize_pipeline.settings import GraphSettings


@pytest.mark.parametrize(
    "author",
    [
        "deploy[bot]",
        "app/deploy",
        "bot-deploy",
        "DeployBot",
        "Skia Autoroller",
        "CI User",
        "Deploy <deploy-bot@example.org>",
        "Deploy <bot@example.org>",
        "Deploy <1+deploy[bot]@users.noreply.github.com>",
    ],
)
def test_generic_patterns_identify_unknown_bots(author):
    assert has_bot_name(author)


@pytest.mark.parametrize(
    "author",
    ["dependabot-preview", "GitHub Actions", "jenkins-agent", "Hosted Weblate", "Updater <renovate@example.org>"],
)
def test_known_bots_match_by_prefix_full_name_or_mailbox(author):
    assert has_bot_name(author)


@pytest.mark.parametrize("author", ["Jenkins Lee", "Borsos", "Cid", "pyupgrade", "Ann <transactions@example.org>", ""])
def test_partial_matches_of_bot_names_are_people(author):
    assert not has_bot_name(author)


@pytest.mark.parametrize(
    ("author", "expected"),
    [("Renovate Bot", True), ("pyup-bot", True), ("scala_steward[bot]", True), ("github-actions[bot]", False)],
)
def test_dependency_bots_are_distinguished_from_other_bots(author, expected):
    assert has_bot_name(author)
    assert is_dependency_bot(author) is expected


@pytest.mark.parametrize(
    ("branch", "expected"),
    [("dependabot/pip/lib-2", True), ("release-please--main", True), ("renovate-kitchen", False), ("", False)],
)
def test_bot_branches_match_by_prefix(branch, expected):
    assert is_bot_branch(branch) is expected


@pytest.mark.parametrize("login", ["app/renovate", "renovate", "renovate[bot]"])
def test_each_github_spelling_of_an_app_normalizes_to_one_login(login):
    assert normalize_bot_login(login) == "renovate[bot]"
    assert has_bot_suffix(login) is (login == "renovate[bot]")


def test_source_flag_overrides_the_name():
    assert not is_bot("Jenkins", False, GraphSettings())
    assert is_bot("Jenkins", None, GraphSettings())


def test_brackets_in_configured_globs_are_literal():
    settings = GraphSettings(bots=("Deploy[ci]*",))
    assert is_bot("deploy[ci]-eu", False, settings)
    assert not is_bot("deployc", False, settings)
