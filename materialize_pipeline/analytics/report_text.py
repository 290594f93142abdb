"""Redacts the text of a report, which is shared. Ids are not redacted: they are the keys of its rows."""

import re
from functools import cache

from materialize_pipeline.categorize.redaction import redact_secrets
from materialize_pipeline.text import sanitize_line

MAX_TITLE_LENGTH = 200

_ID_SEGMENT = re.compile(
    r"/(?:[0-9a-f]{40}|[0-9a-f]{64}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:[A-Z]\w*+-)?\d{1,9})(?![^/?#])"
)
"""A URL path segment that is a sha, a UUID, a number or a tracker key."""


class ReportRedactor:
    """Caches results for one report: a unit's title is usually also an item's title and a quote."""

    def __init__(self) -> None:
        self.redact_text = cache(_redact_text)

    def redact_title(self, title: str) -> str:
        """Redact, then truncate: a truncated secret would not be detected."""
        return self.redact_text(title)[:MAX_TITLE_LENGTH]

    def redact_url(self, url: str) -> str:
        """Return `url`, without its query and fragment if they contain a secret, or "" if its path does."""
        if not self._has_secret(url):
            return url
        base_url = url.partition("#")[0].partition("?")[0]
        return "" if self._has_secret(base_url) else base_url

    def _has_secret(self, url: str) -> bool:
        url_without_ids = _ID_SEGMENT.sub("/0", url)
        return self.redact_text(url_without_ids) != url_without_ids


def _redact_text(text: str) -> str:
    """Return `text` unchanged if it has no secret, even after invisible characters are removed."""
    line = text if text.isprintable() and "  " not in text else sanitize_line(text)
    redacted = redact_secrets(line)
    return text if redacted == line else redacted
