"""HTTP's `Retry-After` header, for the LLM and the API sources."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_NUMBER = re.compile(r"\d{1,12}(\.\d+)?")


def parse_http_date(text: str) -> datetime | None:
    try:
        timestamp = parsedate_to_datetime(text)
    except ValueError, OverflowError:
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds that `retry-after-ms` or `retry-after` requests, or None if neither is valid.

    A date is compared with the response's `date` header, so that clock skew does not change the delay.
    """
    for name, units_per_second in ("retry-after-ms", 1000), ("retry-after", 1):
        if _NUMBER.fullmatch(value := headers.get(name, "").strip()):
            return float(value) / units_per_second
    if retry_time := parse_http_date(headers.get("retry-after", "")):
        server_time = parse_http_date(headers.get("date", "")) or datetime.now(UTC)
        return max(0, (retry_time - server_time).total_seconds()) + 1  # HTTP dates are truncated to seconds.
    return None
