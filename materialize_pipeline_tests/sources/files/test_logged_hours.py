from pathlib import Path

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.files.logged_hours import LoggedTicket, read_logged_hours


def read_content(content, encoding="utf-8"):
    path, notes = Path("hours.csv"), []
    path.write_bytes(content.encode(encoding))
    return read_logged_hours(path, notes), notes


def test_rows_of_a_key_are_added_up_and_numbers_get_their_repository():
    content = "key,repository,type,hours\npay-1,,Bug,1.5\nPAY-1,,,2\n7,Acme/Shop,Task,3\nPAY-2,,Bug,0\n"
    assert read_content(content) == (
        {"PAY-1": LoggedTicket(3.5, "Bug"), "acme/shop#7": LoggedTicket(3, "Task", "Acme/Shop")},
        [],
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_spreadsheet_with_a_title_blank_rows_and_a_total_is_read(encoding):
    content = (
        "Hours of Q1;;\r\n\r\n Issue Key ;Hours;Issue Type\r\nPAY-1;1,5;Tâche\r\n;;\r\nPAY-2;;Bug\r\nTotal;1,5;\r\n"
    )
    tickets, notes = read_content(content, encoding)
    assert tickets == {"PAY-1": LoggedTicket(1.5, "Tâche")}
    assert "Skipped 2 rows" in notes[-1]


def test_concatenated_files_may_order_their_columns_differently():
    assert read_content("key,hours\nPAY-1,1\nhours,key\n2,PAY-1\n")[0] == {"PAY-1": LoggedTicket(3)}


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected_hours"),
    [
        (",", ["1.250", "2", "6.0E+01"], [1.25, 2, 60]),
        (",", ['"1,250"', ".5"], [1250, 0.5]),
        (";", ["1.250", "0,125"], [1250, 0.125]),
        (";", ["1\u00a0250,5", "1,250"], [1250.5, 1.25]),
        ("\t", ["1:30", "26:15:00", "2.5 h"], [1.5, 26.25, 2.5]),
    ],
)
def test_decimal_separator_is_the_one_that_fits_every_row(delimiter, cells, expected_hours):
    rows = [f"key{delimiter}hours", *(f"PAY-{index}{delimiter}{cell}" for index, cell in enumerate(cells))]
    assert [ticket.hours for ticket in read_content("\n".join(rows))[0].values()] == expected_hours


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        ("key,days\nPAY-1,1\n", "lacks the column `hours`"),
        ("key,hours\nPAY-1,0\n", "no row with a key and more than 0 hours"),
        ("key,hours\nPAY-1,1,5\n", "line 2: the row has 3 cells"),
        ("key,hours\n#7,1\n", "line 2: '#7' names no repository"),
        ("key;hours\nPAY-1;1.250\n", "line 2: in column `hours`, '1.250' can mean 1.25 or 1250"),
        ("key;hours\nPAY-1;1.5\nPAY-2;1,5\n", "line 3: in column `hours`, '1,5' is not a number"),
        *((f"key,hours\nPAY-1,{cell}\n", "line 2: in column `hours`") for cell in ("-1", "nan", "2d", ".", "9" * 400)),
    ],
)
def test_invalid_file_is_rejected_with_its_line_and_cause(content, expected_message):
    with pytest.raises(InputError, match=r"hours\.csv") as raised:
        read_content(content)
    assert expected_message in str(raised.value)
