"""Removes boilerplate (templates, code, trailers, references) from titles and bodies, and redacts what remains.

Every pattern runs in linear time.
"""

import re
from collections.abc import Iterator

from materialize_pipeline.categorize.redaction import redact_private_keys, redact_secrets
from materialize_pipeline.text import sanitize_line

MIN_PASSAGE_LENGTH = 40

_MAX_PASSAGES = 3
_MAX_SCAN_LENGTH = 20_000
"""Characters of a title or body beyond this offset are ignored."""
_REDACTION_MARGIN = 300
"""Redaction reads this many characters past the truncation point, because a truncated secret would not match."""

_NON_PROSE_BLOCK = re.compile(
    r"<!--.*?(?:-->|\Z)|<details.*?(?:</details>|\Z)|```.*?(?:```|\Z)|\{(code|noformat)[:}].*?(?:\{\1\}|\Z)", re.DOTALL
)
_BOILERPLATE_LINE = re.compile(
    r"[-*] \[[ xX]\]"  # A template's checklist.
    r"|#{1,6} |h[1-6]\. |\*\*[^*]{1,60}\*\*:?$"  # Headings.
    r"|[-=_*|: ]{3,}$|\||_No response_|(?:none|n/a)\.?$"
    r"|(?:[a-z-]{1,30}-(?:by|id|on|to)|cc|reviewers?|pr-url|refs?|link|differential revision):"  # Trailers.
    r"|\(cherry picked from|this reverts commit|see merge request|conflicts:|.{0,3}generated with "
    r"|(?:(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|refs?|see):? ++)?(?:(?:[\w./-]*+[#!]|gh-)\d++[ ,.]*+|https?://\S++)++$",
    re.IGNORECASE,
)
_NUMBER_SUFFIX = re.compile(r" ?\((?:(?:pull request )?[#!]\d+(?:, ?)?)+\)")
_NUMBER_PREFIX = re.compile(r"Merged PR \d+: ")


def clean_title(title: str, max_length: int) -> str:
    """Return `title` as one redacted line. Its pull request number is removed, so identical work hashes identically."""
    title = redact_secrets(truncate_text(_normalize_text(title[:_MAX_SCAN_LENGTH]), max_length + _REDACTION_MARGIN))
    if "(" in title:
        title = _NUMBER_SUFFIX.sub("", title)
    if prefix := _NUMBER_PREFIX.match(title):
        title = title[prefix.end() :]
    return truncate_text(title.strip(), max_length)


def extract_passages(body: str, max_length: int) -> list[str]:
    """Return the first prose passages of `body`, redacted, with at most `max_length` characters in total.

    Each passage is a contiguous span of `body`, so it can be quoted.
    """
    passages: list[str] = []
    remaining_length = max_length
    for span in _iter_prose_spans(body, max_length + _REDACTION_MARGIN):
        redacted = redact_secrets(truncate_text(_normalize_text(span), remaining_length + _REDACTION_MARGIN))
        if passage := truncate_text(redacted, remaining_length):
            passages.append(passage)
            remaining_length -= len(passage)
        if remaining_length < MIN_PASSAGE_LENGTH or len(passages) == _MAX_PASSAGES:
            break
    return passages


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` characters, at a word boundary if the second half contains one."""
    if len(text) <= max_length:
        return text
    space_index = text.rfind(" ", max_length // 2, max_length + 1)
    return text[: space_index if space_index > 0 else max_length]


def _iter_prose_spans(body: str, split_length: int) -> Iterator[str]:
    """Join consecutive prose lines. A span ends at boilerplate, or once it exceeds `split_length` characters."""
    body = redact_private_keys(body[:_MAX_SCAN_LENGTH])  # A key spans lines, so redact it before dropping any line.
    if "<" in body or "```" in body or "{" in body:
        body = _NON_PROSE_BLOCK.sub("\n---\n", body)
    span = ""
    for line in filter(None, map(str.strip, body.splitlines())):
        is_prose = not _BOILERPLATE_LINE.match(line)
        if is_prose:
            span = f"{span} {line}" if span else line
        if span and (not is_prose or len(span) > split_length):
            yield span
            span = ""
    if span:
        yield span


def _normalize_text(text: str) -> str:
    """Collapse whitespace, and remove control and invisible characters."""
    if text.isprintable() and "  " not in text:
        return text
    return " ".join(sanitize_line(text).split())
