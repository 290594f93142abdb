import pytest

from materialize_pipeline_tests.support.file_samples import make_csv_with_dates
from materialize_pipeline_tests.support.source_sync import get_sync_error, sync_file


def parse_dates(*dates, **options):
    items = sync_file(make_csv_with_dates(*dates), **options).items.values()
    return [item.created_at.strftime("%Y-%m-%d %H:%M") for item in items]


def test_one_unambiguous_date_determines_the_order_for_the_whole_file():
    assert parse_dates("5/01/2026 09:23", "18/02/2026 15:14")[0] == "2026-01-05 09:23"
    assert parse_dates("5/01/2026 09:23", "2/18/2026 15:14", date_order="dmy")[0] == "2026-05-01 09:23"


def test_ambiguous_order_is_rejected_without_the_option():
    message = get_sync_error(make_csv_with_dates("5/01/2026"))
    assert "'5/01/2026' has the day or the month first. Pass --date-order" in message
    assert parse_dates("5/01/2026", date_order="mdy") == ["2026-05-01 00:00"]
    assert parse_dates("5/05/2026") == ["2026-05-05 00:00"]


def test_conflicting_orders_are_rejected():
    message = get_sync_error(make_csv_with_dates("13/01/26", "01/13/26"))
    assert "'13/01/26' has the day first, and '01/13/26' the month" in message


@pytest.mark.parametrize(
    "text",
    [
        "2025-08-15 14:05:00.0",
        "2025-08-15T10:35:00-0330",
        "15.08.2025 14:05",
        "8/15/25 2:05:00\u202fPM",
        "15-Aug-25 14:05",
        "Friday, August 15, 2025 at 2:05pm",
        "15/aou\u0302t/25 2:05 PM",
        "2025年8月15日 午後2:05",
        "45884.586805556",
    ],
)
def test_spreadsheet_date_formats_are_parsed(text):
    assert parse_dates(text) == ["2025-08-15 14:05"]


@pytest.mark.parametrize(
    ("names", "month"),
    [
        ("Mrz März mrt marca março марта 三月", "03"),
        ("sept. set wrz września сент.", "09"),
        ("Dez déc. dic des grudzień декабрь 十二月", "12"),
    ],
)
def test_month_names_and_their_abbreviations_are_parsed(names, month):
    assert set(parse_dates(*(f"15/{name}/25" for name in names.split()))) == {f"2025-{month}-15 00:00"}
