import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from materialize_pipeline.domain.items import FileChange, Item, Review
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import FilesSettings, Settings
from materialize_pipeline.sources.files import FileSource
from materialize_pipeline_tests.support.file_samples import (
    COMMIT_RECORD,
    ISSUE_RECORD,
    PULL_RECORD,
    WORKLOG_RECORD,
    format_json_lines,
)
from materialize_pipeline_tests.support.source_sync import MemoryStore, get_sync_error, sync_file


def read_record_items(*records):
    return list(sync_file(format_json_lines(*records), "work.jsonl").items.values())


def test_commit_keeps_its_utc_offset_and_splits_its_message():
    (commit,) = read_record_items(
        COMMIT_RECORD | {"message": "Fix it\r\n\r\nBecause.\n", "files": [{"path": "a.py", "added": 3}]}
    )
    assert (commit.id, commit.title, commit.body) == ("acme/shop@abc123", "Fix it", "Because.")
    assert (commit.created_at.day, commit.created_at.utcoffset()) == (1, timedelta(hours=-8))
    assert commit.files == (FileChange("a.py", 3, 0),)


def test_short_ids_are_expanded():
    closes = ["#1", 2, "3", "pay-12", "Other/Repo#4", "https://github.example/A/B/issues/5"]
    (pull_request,) = read_record_items(PULL_RECORD | {"closes": closes, "commits": ["ABC", "other/repo@def"]})
    assert pull_request.closes == ("acme/shop#1", "acme/shop#2", "acme/shop#3", "PAY-12", "other/repo#4", "a/b#5")
    assert pull_request.commits == ("acme/shop@abc", "other/repo@def")


def test_absent_null_and_unknown_fields_are_unset():
    assert read_record_items(PULL_RECORD | {"title": None, "unknown": [1]}) == [
        Item(id="acme/shop#7", kind="pr", repo="acme/shop")
    ]


@pytest.mark.parametrize(
    ("fields", "done"),
    [({}, None), ({"closed_at": None}, False), ({"closed_at": "2026-03-01"}, True), ({"done": True}, True)],
)
def test_null_closed_at_means_not_done(fields, done):
    assert read_record_items(ISSUE_RECORD | fields)[0].done is done


def test_time_without_a_zone_is_utc():
    assert read_record_items(ISSUE_RECORD | {"created_at": "2026-03-01 09:00"})[0].created_at == datetime(
        2026, 3, 1, 9, tzinfo=UTC
    )


def test_last_record_of_an_id_wins_including_links_and_deletes():
    link = {"kind": "link", "from": "pay-12", "to": "Acme/Shop#9"}
    assert read_record_items(ISSUE_RECORD, link, {"kind": "delete", "id": "Pay-12"}) == [
        Item(id="PAY-12", kind="delete"),
        Item(id="PAY-12 -> acme/shop#9", kind="link", closes=("PAY-12", "acme/shop#9")),
    ]
    assert [item.kind for item in read_record_items(link, {"kind": "delete", "id": "pay-12 -> Acme/Shop#9"})] == [
        "delete"
    ]


def test_pull_request_keeps_its_reviews():
    reviews = [{"author": "bo", "submitted_at": "2026-03-01T09:00:00Z"}, {"author": "Cy <cy@example.org>"}]
    assert read_record_items(PULL_RECORD | {"reviews": reviews})[0].reviews == (
        Review("bo", datetime(2026, 3, 1, 9, tzinfo=UTC)),
        Review("Cy <cy@example.org>"),
    )
    assert read_record_items(PULL_RECORD | {"reviews": []})[0].reviews == ()


def test_worklog_has_its_own_id_a_full_issue_id_and_its_utc_offset():
    first, second = read_record_items(WORKLOG_RECORD, WORKLOG_RECORD | {"id": 7, "issue": 7, "repo": "Acme/Shop"})
    assert (first.id, first.kind, first.issue, first.seconds) == ("worklog:10042", "worklog", "PAY-12", 7200)
    assert (first.author, first.created_at.isoformat()) == (WORKLOG_RECORD["author"], WORKLOG_RECORD["started_at"])
    assert (second.id, second.issue) == ("worklog:7", "acme/shop#7")


@pytest.mark.parametrize(
    ("worklog_id", "deleted_id"), [("10042", "10042"), ("10042", 10042), (10042, "worklog:10042"), ("log-1", "log-1")]
)
def test_delete_hides_a_worklog_until_it_is_written_again(worklog_id, deleted_id):
    worklog, deletion = WORKLOG_RECORD | {"id": worklog_id}, {"kind": "delete", "id": deleted_id}
    assert {item.kind for item in read_record_items(worklog, deletion)} == {"delete"}
    assert read_record_items(worklog, deletion, worklog)[0].kind == "worklog"


def test_delete_reaches_the_worklog_of_another_file_but_prefers_an_issue_with_the_same_id():
    deletion = {"kind": "delete", "id": "10042"}
    assert Item(id="worklog:10042", kind="delete") in read_record_items(deletion)
    items = read_record_items(ISSUE_RECORD | {"id": "10042"}, WORKLOG_RECORD, deletion)
    assert {item.id: item.kind for item in items} == {"10042": "delete", "worklog:10042": "worklog"}


@pytest.mark.parametrize(
    ("record", "expected_message"),
    [
        ({"id": "PAY-1"}, "`kind`"),
        ({"kind": "epic", "id": "PAY-1"}, "'epic'"),
        ({"kind": "pr", "number": 1}, "`repo`"),
        (ISSUE_RECORD | {"id": "#7"}, "names no repository"),
        (ISSUE_RECORD | {"id": "a\x1bb"}, "`id`, 'a\\x1bb'"),
        (ISSUE_RECORD | {"id": "a" * 301}, "300"),
        (ISSUE_RECORD | {"labels": "bug"}, "`labels`"),
        (COMMIT_RECORD | {"authored_at": "yesterday"}, "`authored_at`, 'yesterday'"),
        (COMMIT_RECORD | {"authored_at": "1969-12-31T23:59:59Z"}, "between 1970 and 2099"),
        (COMMIT_RECORD | {"authored_at": "2100-01-01T00:00:00Z"}, "between 1970 and 2099"),
        (COMMIT_RECORD | {"authored_at": "9999-12-31T23:59:59-12:00"}, "between 1970 and 2099"),
        (COMMIT_RECORD | {"files": [{"path": "a", "added": -1}]}, "`files[0].added`"),
        (PULL_RECORD | {"reviews": [{"submitted_at": "2026-03-01"}]}, "`author` - at `reviews[0]`"),
        (PULL_RECORD | {"reviews": [{"author": "bo", "submitted_at": "soon"}]}, "`reviews[0].submitted_at`, 'soon'"),
        (WORKLOG_RECORD | {"id": " "}, "`id`"),
        (WORKLOG_RECORD | {"issue": "#7"}, "`issue`, '#7' names no repository"),
        (WORKLOG_RECORD | {"author": None}, "`author`"),
        (WORKLOG_RECORD | {"started_at": "Monday"}, "`started_at`, 'Monday'"),
        (WORKLOG_RECORD | {"seconds": "2h"}, "`seconds`"),
        (WORKLOG_RECORD | {"seconds": -1}, ">= 0 - at `seconds`"),
        (WORKLOG_RECORD | {"seconds": 10**8}, "<= 31622400 - at `seconds`"),
    ],
)
def test_invalid_record_error_names_the_file_line_and_field(record, expected_message):
    message = get_sync_error(format_json_lines(ISSUE_RECORD) + "\n" + format_json_lines(record), "work.jsonl")
    assert "work.jsonl, line 3:" in message
    assert expected_message in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_windows_encodings_and_line_ends_are_read(encoding):
    content = format_json_lines(ISSUE_RECORD, PULL_RECORD).replace("\n", "\r\n").encode(encoding)
    assert sync_file(content).titles == {"PAY-12": "Café closes", "acme/shop#7": ""}


def test_other_encodings_are_rejected():
    assert "line 2: the text is not Unicode. Save it as UTF-8" in get_sync_error(
        format_json_lines(PULL_RECORD, ISSUE_RECORD).encode("cp1252")
    )


def test_lone_surrogate_is_replaced():
    assert sync_file(json.dumps(ISSUE_RECORD | {"title": "Cut \ud83d"})).titles == {"PAY-12": "Cut \ufffd"}


def test_records_in_an_array_are_read_too():
    assert list(sync_file(json.dumps([ISSUE_RECORD, PULL_RECORD], indent=2), "work.json").items) == [
        "PAY-12",
        "acme/shop#7",
    ]


def test_file_is_unchanged_until_it_or_its_settings_change():
    store, path = sync_file(format_json_lines(ISSUE_RECORD)), Path("export")
    assert store.source.is_unchanged(store.cursor)
    assert not FileSource(path, Settings(files=FilesSettings(repo="a/b"))).is_unchanged(store.cursor)

    original_stat, replacement = path.stat(), Path("replacement")
    replacement.write_bytes(path.read_bytes().replace(b"12", b"13"))
    os.utime(replacement, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    replacement.replace(path)
    assert not store.source.is_unchanged(store.cursor)


def test_pipe_is_rejected_without_blocking():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="not a regular file"):
        MemoryStore(FileSource(Path("pipe"), Settings())).sync()
