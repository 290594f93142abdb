"""Regular expressions and `.gitignore` patterns from the settings. Either can backtrack for hours, so both time out."""

import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from materialize_pipeline.errors import InputError
from materialize_pipeline.text import quote_value

if TYPE_CHECKING:
    import regex

SLOW_SEARCH_SECONDS = 0.001
TIMEOUT_SECONDS = 5.0
"""The CPU time for all of one pattern's searches that each exceed `SLOW_SEARCH_SECONDS`."""


class TimedPattern:
    """`setting` names the pattern in the timeout error. An invalid `pattern` raises `ValueError`."""

    def __init__(self, pattern: str, setting: str, *, ignore_case: bool = False) -> None:
        import regex  # Deferred: a run in which nothing changed compiles no pattern.

        try:
            self._compiled = regex.compile(pattern, regex.VERSION0 | (regex.IGNORECASE if ignore_case else 0))
        except regex.error as error:
            raise ValueError(str(error)) from None
        self._setting = setting
        self._remaining_seconds = TIMEOUT_SECONDS

    def search(self, text: str) -> regex.Match[str] | None:
        try:
            return self._compiled.search(text, timeout=SLOW_SEARCH_SECONDS)
        except TimeoutError:
            return self._search_slowly(text)

    match = search  # pathspec accepts an object as a compiled pattern if it has `match`, and then calls `search`.

    def _search_slowly(self, text: str) -> regex.Match[str] | None:
        start_time = time.process_time()
        try:
            return self._compiled.search(text, timeout=max(self._remaining_seconds, SLOW_SEARCH_SECONDS))
        except TimeoutError:
            raise InputError(
                f"{self._setting} timed out after {TIMEOUT_SECONDS:g} s, on {quote_value(text)}. "
                "Simplify the pattern: nested or adjacent repetitions, such as `(a+)+` or `*a*a*`, are slow."
            ) from None
        finally:
            self._remaining_seconds -= time.process_time() - start_time


def compile_path_patterns(lines: Iterable[str], setting: str) -> GitIgnoreSpec:
    """Raise `ValueError` if a line is not in `.gitignore` syntax."""
    patterns = []
    for line in lines:
        if (pattern := GitIgnoreSpecPattern(line)).regex:
            timed_pattern = TimedPattern(pattern.regex.pattern, f"The pattern `{line}` of {setting}")
            patterns.append(GitIgnoreSpecPattern(cast(re.Pattern[str], timed_pattern), pattern.include))
    return GitIgnoreSpec(patterns, backend="simple")
