import pytest

from materialize_pipeline.retry_after import parse_retry_after

DATE = "Sun, 01 Mar 2026 10:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Sun, 01 Mar 2026 10:00:30 GMT", "date": DATE}, 31),
        ({"retry-after": DATE}, 1),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-1"}, None),
        ({}, None),
    ],
)
def test_delay_is_read_from_seconds_milliseconds_or_a_date(headers, expected):
    assert parse_retry_after(headers) == expected
