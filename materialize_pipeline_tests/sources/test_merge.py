from datetime import UTC, datetime
from itertools import permutations

from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.sources.contract import SourceRank
from materialize_pipeline.sources.merge import SourceRecord, merge_records

MARCH, APRIL = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC)


def make_record(rank, version=0, kind="pr", **fields):
    return SourceRecord(f"{rank.name} {version}", rank, version, "", Item(id="acme/shop#7", kind=kind, **fields))


def test_pull_request_fields_do_not_depend_on_the_sync_order():
    fields_by_rank = {
        SourceRank.GIT: {
            "title": "From the merge",
            "branch": "pay",
            "commits": ("a",),
            "done": True,
            "closed_at": MARCH,
        },
        SourceRank.FILE: {"title": "Exported", "labels": ("bug",), "closes": ("PAY-1",), "done": False},
        SourceRank.API: {"title": "Live", "body": "Why", "commits": ("b",), "closes": ()},
    }
    merged_items = {
        merge_records([make_record(rank, version, **fields_by_rank[rank]) for version, rank in enumerate(order)])
        for order in permutations(fields_by_rank)
    }
    expected_fields = {
        "title": "Live",
        "body": "Why",
        "labels": ("bug",),
        "branch": "pay",
        "done": True,
        "closed_at": MARCH,
    }
    assert merged_items == {Item(id="acme/shop#7", kind="pr", closes=("PAY-1",), commits=("b", "a"), **expected_fields)}


def test_later_file_overrides_an_earlier_one_unless_it_is_an_older_export():
    assert merge_records(
        [make_record(SourceRank.FILE, 1, closes=("A-1",)), make_record(SourceRank.FILE, 2, closes=("A-2",))]
    ).closes == ("A-2",)
    newer, older = (
        make_record(SourceRank.FILE, 1, title="New", updated_at=APRIL),
        make_record(SourceRank.FILE, 2, title="Old", updated_at=MARCH),
    )
    assert merge_records([newer, older]).title == "New"


def test_reopened_issue_loses_its_resolution():
    resolved = make_record(SourceRank.FILE, 1, "issue", done=True, closed_at=MARCH)
    reopened = merge_records([resolved, make_record(SourceRank.API, 2, "issue", done=False)])
    assert (reopened.done, reopened.closed_at) == (False, None)


def test_git_takes_precedence_for_commits():
    git_record = make_record(SourceRank.GIT, 1, "commit", files=(FileChange("a.py", 3, 1, True),))
    assert (
        merge_records([git_record, make_record(SourceRank.API, 2, "commit", files=(FileChange("a.py"),))]).files
        == git_record.item.files
    )


def test_delete_applies_until_a_file_contains_the_item_again():
    records = [
        make_record(SourceRank.FILE, 1, title="First"),
        make_record(SourceRank.FILE, 2, "delete"),
        make_record(SourceRank.API, 3),
    ]
    assert merge_records(records).kind == "delete"
    assert merge_records([*records, make_record(SourceRank.FILE, 4, title="Back")]).title == "Back"
