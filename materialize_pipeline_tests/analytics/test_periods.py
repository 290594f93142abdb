from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.analytics.periods import Period, parse_quarter
from materialize_pipeline.errors import InputError

DAYS = st.dates(date(1900, 1, 1), date(2299, 12, 31))


@pytest.mark.parametrize(
    ("text", "label"),
    [("2026Q1", "2026 Q1"), ("2026-q4", "2026 Q4"), ("Q2 2025", "2025 Q2"), ("LAST", "2025 Q4"), ("this", "2026 Q1")],
)
def test_quarter_is_parsed_in_each_supported_form(text, label):
    assert parse_quarter(text, date(2026, 2, 14)).label == label


@pytest.mark.parametrize("text", ["", "2026", "2026Q5", "Q1", "0000Q1", "9999Q4"])
def test_invalid_quarter_is_rejected(text):
    with pytest.raises(InputError, match="2026Q1"):
        parse_quarter(text, date(2026, 2, 14))


@pytest.mark.parametrize(
    ("first_day", "last_day", "expected_label"),
    [
        ("2026-01-01", "2026-03-31", "2025 Q4"),
        ("2024-03-01", "2024-03-31", "Feb 2024"),
        ("2026-01-01", "2026-12-31", "2025"),
        ("2026-02-01", "2026-04-30", "2025-11-01 to 2026-01-31"),
        ("2026-03-02", "2026-03-15", "2026-02-16 to 2026-03-01"),
    ],
)
def test_previous_period_has_equal_length_in_months_or_days(first_day, last_day, expected_label):
    assert Period(date.fromisoformat(first_day), date.fromisoformat(last_day)).previous.label == expected_label


@given(DAYS, DAYS)
def test_previous_period_is_adjacent_and_calendar_periods_cover_every_day(day_a, day_b):
    period = Period(*sorted([day_a, day_b]))
    assert period.previous.last_day + timedelta(days=1) == period.first_day
    quarters = list(period.iter_calendar_periods(3))
    assert quarters[-1].first_day <= period.first_day <= quarters[-1].last_day
    assert quarters[0].first_day <= period.last_day <= quarters[0].last_day
    assert [quarter.previous for quarter in quarters[:-1]] == quarters[1:]
