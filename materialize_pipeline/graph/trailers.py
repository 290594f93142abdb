"""Parses the co-authors and reviewers that a commit's or pull request's text names in trailers."""

import re
from collections.abc import Iterator

from msgspec import Struct

MAX_TRAILER_LENGTH = 4000
"""Bounds the time spent on one trailer."""
MAX_NAME_WORDS = 5

_TRAILER = re.compile(
    r"^[ \t]*(co-(?:authored|developed)-by|reviewed[- ]by|approved-by|reviewers?)[ \t]*:(.*)"
    r"((?:\n(?![ \t]*[\w-]+(?: [Bb]y)?:)[ \t]*\S.*){0,20})",
    re.IGNORECASE | re.MULTILINE,
)
"""The key, the value, and the lines up to the next blank line or trailer, which may continue the value."""
_LIST_ENTRY = re.compile(r"([^<>,;]*)(?:<([^<>]*)>|[<>,;]|$)")
_LOGIN_OR_ADDRESS = re.compile(r"@?\w[\w.+-]*(?:@[\w.-]+|\[bot])?")
_EMPTY_VALUES = frozenset({"none", "nobody", "tbd", "tbr", "todo", "na", "self", "me", "anyone", "all"})


class Trailers(Struct, frozen=True, gc=False):
    """Each entry has the format of `Item.author`."""

    co_authors: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()


_NO_TRAILERS = Trailers()


def parse_trailers(body: str) -> Trailers:
    lowercase_body = body.lower()
    if "-by" not in lowercase_body and "reviewe" not in lowercase_body:
        return _NO_TRAILERS
    authors_by_key: dict[str, list[str]] = {}
    for key, value, following_lines in _TRAILER.findall(body):
        value = _unwrap_value(value, following_lines)[:MAX_TRAILER_LENGTH]
        authors_by_key.setdefault(key.lower(), []).extend(_iter_authors(value, is_list="-" not in key))
    if "reviewed by" in authors_by_key:  # In Phabricator's messages, `Reviewers` lists those who were only requested.
        authors_by_key.pop("reviewers", None)
    co_authors = [author for key, authors in authors_by_key.items() if key.startswith("co-") for author in authors]
    reviewers = [author for key, authors in authors_by_key.items() if not key.startswith("co-") for author in authors]
    return Trailers(tuple(dict.fromkeys(co_authors)), tuple(dict.fromkeys(reviewers)))


def _unwrap_value(value: str, following_lines: str) -> str:
    """Append the following lines if they hold an address, or follow a comma: hosts wrap messages at 72 columns."""
    lines = following_lines.split("\n")[1:]
    wrapped_count = max((count for count, line in enumerate(lines, 1) if "@" in line and ">" in line), default=0)
    for index, line in enumerate(lines):
        is_complete = value.rstrip().endswith(">") and not line.startswith((" ", "\t"))
        if is_complete or (index >= wrapped_count and not value.rstrip().endswith(",")):
            break
        value += f" {line}"
    return value


def _iter_authors(value: str, *, is_list: bool) -> Iterator[str]:
    if not is_list and value.count("<") == 1:  # One author, whose name may contain a comma.
        name, _, remainder = value.partition("<")
        entries = [(name, remainder.partition(">")[0])]
    else:
        entries = _LIST_ENTRY.findall(value)
    for name, address in entries:
        name = " ".join(name.split()).removeprefix("and ").strip('".')
        if "@" in address:
            yield f"{name} <{''.join(address.split())}>".lstrip()
        elif name.startswith("@"):
            yield from (word for word in name.split() if word[0] == "@" and _LOGIN_OR_ADDRESS.fullmatch(word))
        elif _is_name(name):
            yield name


def _is_name(text: str) -> bool:
    """Accept a login, an address, or a few words of which the first and last are capitalized. Reject prose."""
    words = text.split()
    if len(words) == 1:
        return text.lower() not in _EMPTY_VALUES and _LOGIN_OR_ADDRESS.fullmatch(text) is not None
    return 1 < len(words) <= MAX_NAME_WORDS and words[0][0].isupper() and words[-1][0].isupper()
