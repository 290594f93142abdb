"""Boilerplate removal from titles and bodies."""

import pytest

from materialize_pipeline.categorize.boilerplate import clean_title, extract_passages


def test_passages_exclude_template_code_references_and_trailers():
    body = (
        "<!-- Describe your change.\nBe brief. -->\n## Summary\nThe cart loses items\r\n\r\nafter login.\n"
        "```\nTraceback\n```\nIt began in March.\n- [x] Tests added\n<details>Logs</details>\n\n"
        "Fixes #12, #13\nhttps://example.org/12\nSigned-off-by: Ann <ann@example.org>\n"
    )
    assert extract_passages(body, 500) == ["The cart loses items after login.", "It began in March."]


@pytest.mark.parametrize("title", ["Fix totals (#7)", "Fix totals (pull request #7)", "Merged PR 7: Fix totals"])
def test_pull_request_number_is_removed_from_a_title(title):
    assert clean_title(title, 80) == "Fix totals"
