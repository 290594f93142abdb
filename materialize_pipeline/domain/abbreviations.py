"""Abbreviated names of items and repositories: formatting them for output, and parsing them from user input."""

import re
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from materialize_pipeline.domain.ids import CommitId, NumberId, format_commit_id, parse_item_id
from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.errors import InputError
from materialize_pipeline.text import format_names, sanitize_line

MAX_INPUT_LENGTH = 4000
ABBREVIATED_SHA_LENGTH = 10

_FULL_SHA_LENGTHS = (40, 64)
_SHA_PREFIX_PATTERN = re.compile(r"[0-9a-f]{4,64}")

type SelectorKind = Literal["url", "id", "id_substring", "lowercase_id", "lowercase_id_pattern", "partition_key"]


class ItemSelector(Struct, frozen=True):
    """One interpretation of user input: what to compare `value` with."""

    kind: SelectorKind
    value: str


def shorten_item_id(item_id: str) -> str:
    """Truncate a full sha to `ABBREVIATED_SHA_LENGTH` digits, and sanitize the id for a terminal."""
    match parse_item_id(item_id):
        case CommitId(repo, sha) if len(sha) in _FULL_SHA_LENGTHS:
            item_id = format_commit_id(repo, sha[:ABBREVIATED_SHA_LENGTH])
    return sanitize_line(item_id)


def parse_item_selectors(user_input: str) -> Iterator[ItemSelector]:
    """Interpret an id, `shop#7`, `#7`, `7`, a sha prefix, a URL or a partition key, most likely meaning first."""
    text = user_input.strip()
    if not text.isprintable() or len(text) > MAX_INPUT_LENGTH:
        return
    lowercase = text.lower()
    is_sha_prefix = _SHA_PREFIX_PATTERN.fullmatch(lowercase)
    if lowercase.startswith(("http://", "https://")):
        yield ItemSelector("url", re.split("[?#]", text)[0].rstrip("/"))
    elif lowercase.isdecimal() and len(lowercase) < 10:
        yield ItemSelector("lowercase_id_pattern", f"[#!-]{lowercase}$")
    elif not is_sha_prefix:
        yield ItemSelector("id", text)
    if is_sha_prefix:
        yield ItemSelector("id_substring", format_commit_id("", lowercase))
    if "~" in text and parse_revision(text):
        yield ItemSelector("partition_key", text)
    else:
        yield from (ItemSelector("lowercase_id_pattern", pattern) for pattern in _build_id_patterns(lowercase))
    yield ItemSelector("lowercase_id", lowercase)


def _build_id_patterns(lowercase_id: str) -> list[str]:
    """Return regular expressions for an id whose repository is complete, lacks its owner, or is omitted."""
    match parse_item_id(lowercase_id):
        case CommitId(repo, sha) if _SHA_PREFIX_PATTERN.fullmatch(sha):
            suffix = f"@{sha}"
        case NumberId(repo, series, number):
            suffix = f"{series}{number}$"
        case _:
            return []
    return [f"{anchor}{re.escape(repo)}{suffix}" for anchor in "^/"] if repo else [suffix]


def find_repo(name: str, known_repos: Collection[str]) -> str | None:
    """Return the repository that matches `name`, with or without its owner, ignoring case."""
    normalized_name = name.strip().strip("/").removesuffix(".git").casefold()
    matches = [repo for repo in known_repos if repo.casefold() == normalized_name]
    matches = matches or [repo for repo in known_repos if repo.casefold().endswith(f"/{normalized_name}")]
    if len(matches) > 1:
        raise InputError(f"`{name}` matches several repositories. Choose one of: {format_names(matches)}.")
    return matches[0] if matches else None


def resolve_repo(name: str, known_repos: Collection[str]) -> str:
    """Like `find_repo`, but raise `InputError` if nothing matches."""
    if repo := find_repo(name, known_repos):
        return repo
    hint = f"Repositories: {format_names(known_repos)}." if known_repos else "None is synced yet."
    raise InputError(f"No repository is named `{name}`. {hint}")
