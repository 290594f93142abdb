"""Parses a title's type prefix: Conventional Commits (`fix(ui): …`), NumPy's (`BUG: …`), `[Fix] …`, 🐛."""

import re

from msgspec import Struct

_ALIASES_BY_TYPE = {
    "feat": "feat feature features enh enhancement",
    "fix": "fix fixes fixed bug bugfix",
    "test": "test tests testing tst e2e",
    "perf": "perf performance",
    "refactor": "refactor refactoring refact ref cleanup",
    "style": "style sty lint",
    "docs": "docs doc documentation",
    "build": "build bld deps release rel",
    "ci": "ci",
    "chore": "chore chores housekeeping",
    "revert": "revert",
    "hotfix": "hotfix",
    "security": "security sec",
}
_TYPES_BY_ALIAS = {alias: name for name, aliases in _ALIASES_BY_TYPE.items() for alias in aliases.split()}

_ALIASES_BY_EMOJI = {
    "✨": "feat",
    "🐛": "fix",
    "✅": "test",
    "⚡": "perf",
    "♻": "refactor",
    "📝": "docs",
    "🚑": "hotfix",
    "⬆": "deps",
    ":sparkles:": "feat",
    ":bug:": "fix",
    ":recycle:": "refactor",
    ":memo:": "docs",
    ":arrow_up:": "deps",
}

_PREFIX = re.compile(
    r"(?:\[?[A-Z][A-Z0-9]{1,15}-\d{1,9}\]?[: ]{1,3})?"  # An optional tracker key.
    r"(?:[^\w\[]{0,4}(?P<word>[A-Za-z2]{2,13})!?(?:\((?P<scope>[^()]{1,60})\)!? ?[:： ]| ?[:：]|/(?=[\w-]+$))"
    rf"|\[(?P<bracketed>[A-Za-z]{{2,13}})\]:?|(?P<emoji>{'|'.join(_ALIASES_BY_EMOJI)})\ufe0f?)\s*"
)


class TitleParts(Struct, frozen=True, gc=False):
    type: str
    """A key of `_ALIASES_BY_TYPE`, or "" if the title has no prefix."""
    scope: str
    text: str


def split_title(title: str) -> TitleParts:
    match = _PREFIX.match(title)
    alias = (match["word"] or match["bracketed"] or _ALIASES_BY_EMOJI[match["emoji"]]).lower() if match else ""
    if not match or alias not in _TYPES_BY_ALIAS:
        return TitleParts("", "", title)
    scope = alias if alias in ("deps", "release") else (match["scope"] or "").lower()
    return TitleParts(_TYPES_BY_ALIAS[alias], scope, title[match.end() :])
