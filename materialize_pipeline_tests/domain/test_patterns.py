"""No pattern from the settings can hang a run."""

import pytest

from materialize_pipeline.corrections.conditions import ConditionMatcher
from materialize_pipeline.domain import patterns
from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.errors import InputError
from materialize_pipeline.graph.paths import count_written_lines
from materialize_pipeline.identity.bots import is_bot
from materialize_pipeline.settings import GraphSettings, Rule

pytestmark = pytest.mark.timeout(60)

SLOW_GLOB = "*a" * 12 + "*[bc]"
LONG_NAME = "a" * 100_000


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.1)


def match_rule(text, **conditions):
    item = Item(id="acme/shop#7", kind="pr", title=text, files=(FileChange(text),))
    return ConditionMatcher(Rule("docs", **conditions)).matches(None, [item])


@pytest.mark.parametrize("title", [r"^(?!revert)\w+(?<=x) ", r"\b(\w+) \1\b", r"(?P<w>the) (?P=w)", "(?>FIX)"])
def test_title_supports_look_arounds_and_back_references(title):
    assert match_rule("Fix the the typo", title=title)
    assert not match_rule("Revert it", title=title)


def test_nested_repetition_finishes():
    assert not match_rule("a" * 40 + "!", title="(a+)+$")
    assert not match_rule("a" * 60, path=SLOW_GLOB)


def test_title_timeout_names_the_rule():
    with pytest.raises(InputError, match=r"title `\(a\|aa\)\+\$` of the rule for `docs` timed out"):
        match_rule(LONG_NAME + "!", title="(a|aa)+$")


def test_slow_searches_share_one_timeout():
    pattern = patterns.TimedPattern("(a|aa)+$", "The pattern")
    with pytest.raises(InputError, match="timed out"):
        list(map(pattern.search, ["a" * 22 + "!"] * 10_000))


def test_path_timeout_names_the_setting():
    with pytest.raises(InputError, match="of the rule for `docs` timed out"):
        match_rule(LONG_NAME, path=SLOW_GLOB)
    with pytest.raises(InputError, match=r"of graph\.generated_paths timed out"):
        count_written_lines([FileChange(LONG_NAME)], (SLOW_GLOB,))


def test_bot_globs_do_not_backtrack():
    assert not is_bot("a" * 200, None, GraphSettings(bots=("*a" * 12 + "*b",)))
