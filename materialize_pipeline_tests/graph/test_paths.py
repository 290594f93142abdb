import msgspec

from materialize_pipeline.domain.digests import compute_digest, compute_item_digest
from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.graph.paths import count_written_lines


def test_written_line_counts_replace_the_raw_ones_where_they_are_set():
    files = (
        FileChange("a.py", 3, 1),
        FileChange("b.py", 200, 200, False, 10, 0),
        FileChange("go.sum", 9, 9, False, 9, 9),
    )
    assert count_written_lines(files, ()) == (13, 1)


def test_item_without_written_line_counts_keeps_its_digest_of_release_0_1_0():
    stored = {"id": "shop@a", "kind": "commit", "files": [["a.py", 3, 1, False]]}
    item = msgspec.convert(stored, Item)
    assert compute_item_digest(item) == compute_digest(stored)
    cleaned_item = msgspec.structs.replace(item, files=(FileChange("a.py", 3, 1, False, 0, 0),))
    assert compute_item_digest(cleaned_item) != compute_digest(stored)
