import pytest

from materialize_pipeline.domain.ids import CommitId, NumberId, OpaqueId, TrackerKey, parse_item_id


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("acme/shop@0a1b", CommitId("acme/shop", "0a1b")),
        ("acme/shop#7", NumberId("acme/shop", "#", 7)),
        ("acme/group/shop!7", NumberId("acme/group/shop", "!", 7)),
        ("PAY_2-12", TrackerKey("PAY_2", 12)),
        ("acme/shop#seven", OpaqueId("acme/shop#seven")),
    ],
)
def test_id_is_parsed_into_its_type_and_formats_back(text, expected):
    assert (parse_item_id(text), str(expected)) == (expected, text)
