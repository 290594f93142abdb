"""Extracts references from an item's text. They are candidates: `links` validates them against the whole graph."""

import re
from collections.abc import Iterator
from enum import IntEnum

from msgspec import Struct

from materialize_pipeline.domain.ids import Series, format_number_id
from materialize_pipeline.graph.merge_messages import MAX_SUBJECT_LENGTH


class LinkBasis(IntEnum):
    """The evidence for a link, strongest first. The values are stored in nodes, and are the ranks of edges."""

    LANDS = 0
    """The commit is the pull request's merge, squash or rebase."""
    CONTAINS = 1
    """The commit is on the pull request's branch."""
    DUPLICATES = 2
    """A rebase copied the commit."""
    USER_LINK = 3
    """A `link` record."""
    CLOSES_FIELD = 4
    """The target is in the item's `closes`."""
    CLOSING_KEYWORD = 5
    """The target follows a keyword such as `Fixes`."""
    LEADING_KEY = 6
    """A tracker key at the start of the subject."""
    SUBJECT_KEY = 7
    """A tracker key elsewhere in the subject."""
    BRANCH_KEY = 8
    """A tracker key in the branch's name."""


class Reference(Struct, frozen=True, array_like=True, gc=False):
    """Stored as a JSON array: never reorder the fields."""

    basis: LinkBasis
    target_id: str
    is_uppercase: bool = False
    """True for a tracker key that the text spells in upper case."""


_NUMBER = r"[1-9]\d{0,8}(?![^\W_]|\.\d)"
_KEY = rf"[a-z][a-z0-9_]{{1,29}}-{_NUMBER}"
_REPO = r"[\w.-]{1,100}(?:/[\w.][\w.-]{0,99}){1,5}"
_TARGET = re.compile(
    r"[\[(<*]{0,2}(?:"
    rf"https?://[^\s/]{{1,200}}/(?P<url_repo>{_REPO})(?:/-)?"
    rf"/(?P<url_kind>issues|pull|merge_requests)/(?P<url_number>{_NUMBER})"
    rf"|https?://\S{{1,200}}?/(?:browse|issue)/(?P<url_key>{_KEY})"
    rf"|(?:(?P<repo>{_REPO})?#|gh-)(?P<number>{_NUMBER})"
    rf"|(?P<key>{_KEY})"
    r")(?:\]\([^\s)]{1,300}\))?",
    re.IGNORECASE | re.ASCII,
)
_CLOSING_KEYWORD = re.compile(
    r"\b(?<!not )(?<!n't )(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing))\b"
    r"\*{0,2}:?\*{0,2}[ \t]{0,3}(?:(?:issue|bug|ticket)s?:? )?"
    r"|^(?P<trailer>jira|issue|ticket): {0,3}",
    re.IGNORECASE | re.MULTILINE,
)
_TARGET_SEPARATOR = re.compile(r"[\])>*]{0,2}(?:,? and |, ?| & | )", re.IGNORECASE)
_QUOTED_TEXT = re.compile(
    r"<!--.*?(?:-->|\Z)|^```.*?(?:```|\Z)|^<details>.*?(?:</details>|\Z)|^>[^\n]*", re.DOTALL | re.MULTILINE
)
_TRACKER_KEY = re.compile(rf"(?<![^\W_]){_KEY}", re.IGNORECASE | re.ASCII)
_SUBJECT_PREFIX = re.compile(
    r"(?:(?:revert \"|[a-z]{1,12}(?:\([^()]{0,40}\))?!?: |[a-z]{1,12}[(/])?)[\[( ]{0,3}", re.IGNORECASE
)
_KEY_SEPARATOR = re.compile(r"[\s\[\](),/&+:]{1,4}(?:and )?")
_MAX_MENTION_PREFIX_LENGTH = 20
_MENTION_PREFIX = re.compile(
    r"\b(?:see(?: also)?|refs?|cf|relate[sd](?: to)?|similar to|like|unlike|after|before|since|until|because of|due to"
    r"|(?:caused|broken|introduced|added|blocked) (?:by|in|with)|regression (?:from|in|of)|depends on|blocks|epic"
    r"|parent)[.:]? [\[(]?$",
    re.IGNORECASE,
)


def iter_references(repo: str, subject: str, body: str, branch: str, is_bot: bool) -> Iterator[Reference]:
    """A bot's body and branch quote other projects, so only its subject's closing keywords and leading keys count."""
    subject = subject[:MAX_SUBJECT_LENGTH]
    yield from _iter_closing_references(repo, subject)
    for reference in _iter_subject_references(subject):
        if reference.basis is LinkBasis.LEADING_KEY or not is_bot:
            yield reference
    if is_bot:
        return
    if "#" in body or "-" in body or "://" in body:
        yield from _iter_closing_references(repo, _QUOTED_TEXT.sub(" \n", body))
    yield from iter_branch_references(branch)


def iter_branch_references(branch: str) -> Iterator[Reference]:
    for match in _TRACKER_KEY.finditer(branch):
        yield from _iter_key_variants(LinkBasis.BRANCH_KEY, match[0])


def _iter_closing_references(repo: str, text: str) -> Iterator[Reference]:
    basis = LinkBasis.CLOSING_KEYWORD
    for keyword in _CLOSING_KEYWORD.finditer(text):
        offset = keyword.end()
        while target := _TARGET.match(text, offset):
            if key := target["key"] or target["url_key"]:
                yield from _iter_key_variants(basis, key)
            elif keyword["trailer"]:
                break  # No host treats `Issue: #7` as closing.
            elif target_repo := target["repo"] or target["url_repo"] or repo:
                number = target["number"] or target["url_number"]
                series: Series = "!" if target["url_kind"] == "merge_requests" else "#"
                yield Reference(basis, format_number_id(target_repo.lower(), number, series))
            if not (separator := _TARGET_SEPARATOR.match(text, target.end())):
                break
            offset = separator.end()


def _iter_subject_references(subject: str) -> Iterator[Reference]:
    basis, previous_end = LinkBasis.LEADING_KEY, 0
    for match in _TRACKER_KEY.finditer(subject):
        start = match.start()
        if not (_KEY_SEPARATOR if previous_end else _SUBJECT_PREFIX).fullmatch(subject, previous_end, start):
            basis = LinkBasis.SUBJECT_KEY
        previous_end = match.end()
        if not _MENTION_PREFIX.search(subject, max(0, start - _MAX_MENTION_PREFIX_LENGTH), start):
            yield from _iter_key_variants(basis, match[0])


def _iter_key_variants(basis: LinkBasis, text: str) -> Iterator[Reference]:
    """Yield each key that `text` can mean: the project of `fix_PAY-12` is FIX_PAY or PAY."""
    for key in dict.fromkeys((text, text.rpartition("_")[2])):
        if key[0].isalpha():
            yield Reference(basis, key.upper(), key.isupper())
