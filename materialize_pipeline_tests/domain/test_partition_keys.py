from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.domain.partition_keys import build_key_ranges, format_partition_key, parse_revision

KEYS = [f"k~{number}" for number in range(5000)]


@given(st.text(), st.integers(1, 10**12))
def test_any_unit_id_makes_a_key_without_range_syntax(unit_id, revision):
    key = format_partition_key(unit_id, revision)
    assert parse_revision(key) == revision
    assert not any(syntax in key for syntax in ("...", ",", "[", "|", "\n"))


def test_usual_ids_are_kept_as_they_are():
    ids = ["PAY-12", "acme/shop.js#7", "acme/shop!7", "acme/shop@0a1b"]
    assert [format_partition_key(unit_id, 3) for unit_id in ids] == [f"{unit_id}~3" for unit_id in ids]


@given(st.sets(st.sampled_from(KEYS), min_size=1), st.integers(1, 3000))
def test_ranges_cover_each_requested_key_once_within_the_chunk_size(requested_keys, chunk_size):
    ranges = [
        KEYS[parse_revision(first_key) : parse_revision(last_key) + 1]
        for first_key, last_key in build_key_ranges(KEYS, dict.fromkeys(requested_keys, 0), chunk_size)
    ]
    assert sorted(key for keys in ranges for key in keys if key in requested_keys) == sorted(requested_keys)
    assert max(map(len, ranges)) <= chunk_size


def test_few_ranges_are_exact_and_sorted_by_priority():
    assert build_key_ranges(KEYS, {"k~1": 1, "k~2": 1, "k~9": 5}, 100) == [("k~9", "k~9"), ("k~1", "k~2")]


def test_scattered_keys_share_a_run():
    assert build_key_ranges(KEYS, dict.fromkeys(KEYS[:1000:10], 0), 10_000) == [("k~0", "k~990")]
