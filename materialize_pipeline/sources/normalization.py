"""Converts the ids and timestamps of files and APIs to the canonical form that items use.

An invalid value raises `ValueError`. The calling reader adds the line or entry.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache

from materialize_pipeline.domain.ids import (
    TRACKER_KEY_PATTERN,
    CommitId,
    NumberId,
    TrackerKey,
    format_commit_id,
    format_number_id,
    parse_item_id,
)
from materialize_pipeline.domain.items import MAX_TIME, MIN_TIME
from materialize_pipeline.text import quote_value

MAX_ID_LENGTH = 300

_ISSUE_URL = re.compile(r"https?://[^/]+/([^/]+/[^/]+)/(?:issues|pull)/([0-9]+)/?")


@lru_cache(maxsize=1024)
def normalize_repo(text: str) -> str:
    return validate_id(text).lower()


def normalize_tracker_key(text: str) -> str:
    if len(key := text.strip()) > MAX_ID_LENGTH or not TRACKER_KEY_PATTERN.fullmatch(key):
        raise ValueError(f"{quote_value(text)} is not an issue key such as PAY-12")
    return key.upper()


def parse_tracker_key(text: str) -> TrackerKey:
    key = parse_item_id(normalize_tracker_key(text))
    assert isinstance(key, TrackerKey)
    return key


def normalize_item_id(text: str, default_repo: str = "") -> str:
    """Return the full id for `pay-12`, `Acme/Shop#7`, an issue's URL or, within `default_repo`, `#7` or `7`."""
    text = validate_id(text)
    if url_match := _ISSUE_URL.fullmatch(text):
        return format_number_id(url_match[1].lower(), int(url_match[2]))
    if default_repo and text.isdecimal():
        return format_number_id(default_repo, int(text))
    match parse_item_id(text):
        case TrackerKey():
            return text.upper()
        case CommitId():
            return text.lower()
        case NumberId(repo, series, number) if "#" not in repo and "!" not in repo:
            if not (repo or default_repo):
                raise ValueError(f"{quote_value(text)} names no repository: write it as OWNER/REPO{text}")
            return format_number_id(repo.lower() or default_repo, number, series)
        case _:
            return text


def normalize_commit_id(text: str, default_repo: str) -> str:
    """Return the full id for a full commit id, or for a sha in `default_repo`."""
    text = validate_id(text).lower()
    is_full_id = not text.isalnum() and isinstance(parse_item_id(text), CommitId)  # Skips parsing a bare sha.
    return text if is_full_id else format_commit_id(default_repo, text)


def parse_issue_id(item_id: str) -> NumberId | None:
    """Return the parsed id if it has the form `acme/shop#7`, else None."""
    parsed_id = parse_item_id(item_id)
    return parsed_id if isinstance(parsed_id, NumberId) and parsed_id.series == "#" else None


def normalize_timestamp(timestamp: datetime) -> datetime | None:
    """Default the time zone to UTC. Return None for a timestamp outside `MIN_TIME` to `MAX_TIME`."""
    if timestamp.tzinfo is None:
        timestamp = timestamp.replace(tzinfo=UTC)
    # Comparing years is faster than comparing timestamps across time zones.
    return timestamp if MIN_TIME.year < timestamp.year < MAX_TIME.year - 1 or MIN_TIME <= timestamp < MAX_TIME else None


def parse_iso_timestamp(text: str | None) -> datetime | None:
    """Return None if `text` is empty or out of range: Go programs such as `gh` write the year 1 instead of null."""
    if not text:
        return None
    try:
        return normalize_timestamp(datetime.fromisoformat(text.strip()))
    except ValueError:
        raise ValueError(f"{quote_value(text)} is not an ISO 8601 time such as 2026-03-01T09:00:00Z") from None


def validate_id(text: str) -> str:
    text = text.strip()
    if not 0 < len(text) <= MAX_ID_LENGTH or not text.isprintable():
        raise ValueError(f"{quote_value(text)} is not a valid id: expected 1 to {MAX_ID_LENGTH} printable characters")
    return text
