"""Matches units against the conditions of a rule."""

from collections.abc import Iterable, Sequence

import msgspec
from pathspec import GitIgnoreSpec

from materialize_pipeline.domain.items import Item
from materialize_pipeline.domain.patterns import TimedPattern, compile_path_patterns
from materialize_pipeline.domain.units import Unit
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Rule


class ConditionMatcher:
    """The conditions of one rule, validated and compiled once."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        conditions = {
            name: value for name, value in msgspec.structs.asdict(rule).items() if value and name != "category"
        }
        if not conditions:
            raise InputError(f"The rule for `{rule.category}` has no condition. Set label, type, epic, path or title.")
        self.description = " and ".join(f"{name} {value}" for name, value in conditions.items())
        rule_name = f"the rule for `{rule.category}`"
        title_setting = f"The title `{rule.title}` of {rule_name}"
        try:
            self._title_pattern = TimedPattern(rule.title, title_setting, ignore_case=True) if rule.title else None
        except ValueError as error:
            raise InputError(f"The rule's title `{rule.title}` is not a regular expression: {error}.") from None
        try:
            self._path_spec = compile_path_patterns([rule.path], rule_name) if rule.path else None
        except ValueError:
            raise InputError(f"The rule's path `{rule.path}` is not a pattern. Write it as in .gitignore.") from None

    def matches(self, unit: Unit, items: Sequence[Item]) -> bool:
        """Return whether `unit`, whose synced members are `items`, meets every condition."""
        rule = self._rule
        return (
            (not rule.label or _matches_any(rule.label, (label for item in items for label in item.labels or ())))
            and (not rule.type or _matches_any(rule.type, (item.type for item in items)))
            and (not rule.epic or _matches_any(rule.epic, (unit.id, *unit.ancestors)))
            and (not self._title_pattern or any(map(self._title_pattern.search, _list_titles(items))))
            and (self._path_spec is None or _matches_most_paths(self._path_spec, items))
        )


def _matches_any(expected: str, values: Iterable[str]) -> bool:
    return expected.casefold() in map(str.casefold, values)


def _list_titles(items: Sequence[Item]) -> list[str]:
    """Use a commit's title only if no issue or pull request has one: a "fix typo" commit must not decide a feature."""
    return [item.title for item in items if item.kind != "commit" and item.title] or [item.title for item in items[:1]]


def _matches_most_paths(path_spec: GitIgnoreSpec, items: Sequence[Item]) -> bool:
    paths = {file.path for item in items for file in item.files or ()}
    return 2 * sum(map(path_spec.match_file, paths)) > len(paths)
