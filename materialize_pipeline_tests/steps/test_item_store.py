"""Successive exports: omission erases nothing, an empty value clears, and update times decide."""

import json
from itertools import permutations

import pytest
from msgspec.structs import replace

from materialize_pipeline.domain.digests import compute_item_digest
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline.sources.contract import SourceRank
from materialize_pipeline.sources.merge import SourceRecord, merge_records, update_file_record
from materialize_pipeline.steps.item_store import SourceStore
from materialize_pipeline_tests.support.records import make_issue
from materialize_pipeline_tests.support.source_sync import sync_file

COLUMNS = {
    "Summary": "Cart empties",
    "Description": "Steps",
    "Labels": "web",
    "Parent": "PAY-9",
    "Parent summary": "Checkout",
    "Status": "Shipped",
    "Resolved": "2026-03-01 09:00",
    "Updated": "2026-03-02 09:00",
}
JIRA_FIELDS = {"summary": "Cart", "description": "Steps", "parent": {"key": "PAY-9"}, "resolutiondate": "2026-03-01"}
GITHUB_ENTRY = {"number": 7, "title": "Cart", "body": "Steps", "state": "CLOSED", "closedAt": "2026-03-01"}


def format_csv(**columns):
    return f"Issue key,{','.join(columns)}\nPAY-1,{','.join(columns.values())}\n"


def read_item(content):
    [item] = sync_file(content, repo="acme/shop").items.values()
    return item


def merge_exports(contents, names=None):
    records = {}
    for version, content in enumerate(contents):
        name, item = names[version] if names else "a", read_item(content)
        record = SourceRecord(name, SourceRank.FILE, version, compute_item_digest(item), item)
        records[name] = update_file_record(records[name], record) if name in records else record
    return replace(merge_records(list(records.values())), cleared_fields=None)


@pytest.mark.parametrize(
    ("full", "narrow"),
    [
        (format_csv(**COLUMNS), format_csv(Summary="New")),
        (format_csv(**COLUMNS), format_csv(Summary="New", Status="Shipped", Parent="10001")),
        ({"key": "PAY-1", "fields": JIRA_FIELDS}, {"key": "PAY-1", "fields": {"summary": "New"}}),
        (GITHUB_ENTRY, {"number": 7, "title": "New"}),
    ],
)
def test_export_with_fewer_fields_erases_nothing(full, narrow):
    assert merge_exports([full, narrow]) == replace(merge_exports([full]), title="New")


@pytest.mark.parametrize(
    ("full", "emptied"),
    [
        (format_csv(**COLUMNS), format_csv(**dict.fromkeys(COLUMNS, "") | {"Updated": "2026-03-03 09:00"})),
        (
            {"key": "PAY-1", "fields": JIRA_FIELDS},
            {"key": "PAY-1", "fields": {"summary": "", "description": None, "resolutiondate": None, "workratio": -1}},
        ),
        (GITHUB_ENTRY, GITHUB_ENTRY | {"body": None, "state": "OPEN", "closedAt": None}),
    ],
)
def test_empty_field_clears_its_value(full, emptied):
    assert merge_exports([full, emptied]) == merge_exports([emptied])


def test_update_times_decide_each_field_in_any_order_and_under_any_names():
    exports = [
        format_csv(**COLUMNS),
        format_csv(Summary="Second", Description="", Labels="api", Updated="2026-03-03 09:00"),
        format_csv(Summary="Third", Parent="PAY-8", Updated="2026-03-04 09:00"),
    ]
    [item] = {merge_exports(order, names) for order in permutations(exports) for names in ("aaa", "aab", "aba", "abc")}
    assert (item.title, item.body, item.labels, item.parent, item.parent_title) == ("Third", "", ("api",), "PAY-8", "")
    assert item.done and item.closed_at
    assert merge_exports(["".join(reversed(exports))]) == item


def test_empty_column_does_not_clear_a_complementary_record():
    record = json.dumps(make_issue("PAY-1", "Cart", body="Added"))
    assert merge_exports([record, format_csv(**COLUMNS | {"Description": ""})], "ab").body == "Added"


def test_store_keeps_omitted_and_newer_values_and_writes_only_changes(project):
    def write(*items, source="a"):
        store = SourceStore(project.stores.warehouse, source, SourceRank.FILE, GraphSettings())
        store.write(items, [])
        assert store.digests == SourceStore(project.stores.warehouse, source, SourceRank.FILE, GraphSettings()).digests
        return store.changed_count, *project.fetch_rows(
            f"SELECT title, body FROM work_items WHERE item_id = '{items[0].id}'"
        )[0]

    full, narrow = read_item(format_csv(**COLUMNS)), read_item(format_csv(Summary="New"))
    older = read_item(format_csv(**COLUMNS | {"Summary": "Old", "Updated": "2026-01-01 09:00"}))
    write(replace(full, cleared_fields=None))  # As release 0.1.0 stored it.
    assert write(full) == write(older) == (0, "Cart empties", "Steps")
    assert [write(narrow), write(narrow)] == [(1, "New", "Steps"), (0, "New", "Steps")]
    assert write(read_item(format_csv(Summary="New", Description=""))) == (1, "New", "")

    newer_record = read_item(make_issue("PAY-2", "Newer", body="Steps", updated_at="2026-03-02"))
    older_record = read_item(make_issue("PAY-2", "Older", updated_at="2026-03-01"))
    write(newer_record, source="b")
    assert write(older_record, source="b") == (0, "Newer", "Steps")
    assert write(newer_record, older_record, source="b") == (1, "Older", "")


@pytest.mark.slow
def test_narrower_export_requests_no_answer_again(project, llm):
    path = project.directory / "jira.csv"
    snapshots = []
    for content in format_csv(**COLUMNS), format_csv(Summary="Cart empties", Updated="2026-03-05 09:00"):
        path.write_text(content)
        project.run(path, model="m")
        snapshots.append(project.snapshot_views())
    assert (llm.billed_unit_count, snapshots[0]) == (1, snapshots[1])
