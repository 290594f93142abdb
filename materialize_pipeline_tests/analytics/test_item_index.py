import pytest

from materialize_pipeline.analytics.item_index import ItemIndex
from materialize_pipeline.warehouse.unit_details import ItemHeader


@pytest.mark.parametrize(
    ("item_id", "kind", "synced_url", "expected_url"),
    [
        ("acme/shop#7", "issue", "", "https://github.com/acme/shop/issues/7"),
        ("acme/shop#8", "pr", "", "https://github.com/acme/shop/pull/8"),
        ("acme/other#7", "issue", "", ""),
        ("PAY-12", "issue", "", "https://jira.example.org/browse/PAY-12"),
        ("PAY-12", "issue", "http://tracker.example.org/12", "http://tracker.example.org/12"),
        ("PAY-12", "issue", "javascript:alert(1)//https://a", ""),
        ("PAY-12", "issue", "https://ann:secret@example.org/", ""),
        ("PAY-12", "issue", "https://example.org/\x1b[2J", ""),
    ],
)
def test_only_safe_http_urls_are_returned(item_id, kind, synced_url, expected_url):
    commit = ItemHeader("acme/shop@abc", "", "https://github.com/acme/shop/commit/abc")
    index = ItemIndex([commit, ItemHeader(item_id, "", synced_url)], "https://jira.example.org")
    assert index.get_url(item_id, kind) == expected_url
