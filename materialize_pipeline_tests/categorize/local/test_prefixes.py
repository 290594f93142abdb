"""Parsing of type prefixes."""

import pytest

from materialize_pipeline.categorize.local.prefixes import TitleParts, split_title


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("feat(ui)!: dark mode", TitleParts("feat", "ui", "dark mode")),
        ("PAY-12 fix: totals", TitleParts("fix", "", "totals")),
        ("fix(cart) totals", TitleParts("fix", "cart", "totals")),
        ("BUG: totals", TitleParts("fix", "", "totals")),
        ("[Docs] totals", TitleParts("docs", "", "totals")),
        ("🐛 totals", TitleParts("fix", "", "totals")),
        ("feature/csv-export", TitleParts("feat", "", "csv-export")),
        ("cart: totals", TitleParts("", "", "cart: totals")),
        ("test/cart.py needs a header", TitleParts("", "", "test/cart.py needs a header")),
    ],
)
def test_each_prefix_format_is_parsed(title, expected):
    assert split_title(title) == expected
