import pytest

from materialize_pipeline.identity.authors import Author, parse_author


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann  Lee <Ann@Example.org>", Author("Ann Lee", "ann@example.org", "")),
        ("Ann <1+AnnL@users.noreply.github.com>", Author("Ann", "1+annl@users.noreply.github.com", "annl")),
        ("Ann@Example.org", Author("", "ann@example.org", "")),
        ("Ann Lee", Author("Ann Lee", "", "")),
        ("AnnL", Author("AnnL", "", "annl")),
        ("@AnnL", Author("AnnL", "", "annl")),
        ("", Author("", "", "")),
    ],
)
def test_author_is_parsed_into_name_address_and_login(text, expected):
    assert parse_author(text) == expected


def test_aliases_are_lower_case_and_never_empty():
    assert parse_author("Ann Lee <Ann@Example.org>").list_aliases() == ["ann lee", "ann@example.org"]
