import json

import pytest

from materialize_pipeline_tests.support.file_samples import (
    GH_PULL,
    REST_PULL,
    TIMESTAMP,
    make_jira_issue,
)
from materialize_pipeline_tests.support.source_sync import get_sync_error, sync_file


def read_single_item(content, **options):
    (item,) = sync_file(content, **options).items.values()
    return item


def make_entry(number, **fields):
    return {"number": number, "title": f"Title {number}"} | fields


@pytest.mark.parametrize("content", [[GH_PULL], [REST_PULL], REST_PULL, {"total_count": 1, "items": [REST_PULL]}])
def test_gh_and_rest_exports_yield_the_same_pull_request(content):
    item = read_single_item(content)
    assert (item.id, item.kind, item.done, item.merge_commit) == ("acme/shop#7", "pr", True, "acme/shop@abc")
    assert (item.author, item.is_bot, item.labels, item.branch) == ("renovate[bot]", True, ("bug",), "retry")


def test_gh_commits_and_closing_references_keep_their_repositories():
    item = read_single_item([GH_PULL])
    assert (item.commits, item.closes) == (("acme/shop@def",), ("acme/plans#3",))


def test_gh_reviews_are_distinct_and_exclude_pending_ones_and_deleted_accounts():
    def make_review(login, state="APPROVED", submitted_at="2026-03-01T09:00:00Z", **actor):
        return {"author": login and {"login": login, **actor}, "state": state, "submittedAt": submitted_at}

    reviews = [make_review("bo"), make_review("cy", "PENDING", None), make_review(None), make_review("ci", is_bot=True)]
    item = read_single_item(GH_PULL | {"reviews": reviews, "latestReviews": [make_review("bo"), make_review("di")]})
    assert [(review.author, review.submitted_at.day) for review in item.reviews] == [
        ("bo", 1),
        ("ci[bot]", 1),
        ("di", 1),
    ]
    assert read_single_item(GH_PULL | {"latestReviews": {"nodes": []}}).reviews == ()
    assert read_single_item(GH_PULL).reviews is None


def test_author_with_a_name_uses_the_git_format():
    item = read_single_item([GH_PULL | {"author": {"login": "ann", "name": "Ann Lee", "is_bot": False}}])
    assert (item.author, item.is_bot) == ("Ann Lee <ann@users.noreply.github.com>", None)


@pytest.mark.parametrize(
    ("fields", "kind", "done"),
    [
        ({}, "issue", None),
        ({"state": "CLOSED", "stateReason": "COMPLETED"}, "issue", True),
        ({"state": "CLOSED", "stateReason": "NOT_PLANNED", "closedAt": TIMESTAMP}, "issue", False),
        ({"state": "closed", "state_reason": "duplicate"}, "issue", False),
        ({"state": "OPEN", "closedAt": TIMESTAMP}, "issue", False),
        ({"closedAt": "0001-01-01T00:00:00Z"}, "issue", False),
        ({"baseRefName": "main"}, "pr", None),
        ({"mergedAt": None}, "pr", False),
        ({"state": "CLOSED", "headRefName": "x", "closedAt": TIMESTAMP}, "pr", False),
        ({"state": "closed", "merged_at": None, "merge_commit_sha": "trial"}, "pr", False),
        ({"state": "closed", "merged_at": None, "merged": True, "closed_at": TIMESTAMP}, "pr", True),
        ({"state": "closed", "pull_request": {"merged_at": TIMESTAMP}}, "pr", True),
        ({"state": "closed", "pull_request": {}}, "pr", None),
    ],
)
def test_only_merged_or_completed_entries_are_done(fields, kind, done):
    item = read_single_item([make_entry(1, **fields)], repo="a/b")
    assert (item.kind, item.done, item.merge_commit) == (kind, done, "")
    assert done or item.closed_at is None


@pytest.mark.parametrize(
    ("file_name", "layout"),
    [("a.json", "[{0}][{1}]"), ("a.json", "[[{0}],\n[{1}], []]"), ("a.jsonl", "{0}\n{1}\n"), ("a.txt", "[{0}]\n[{1}]")],
)
def test_concatenated_pages_are_read_in_any_layout(file_name, layout):
    content = layout.format(json.dumps(make_entry(1)), json.dumps(make_entry(2))).encode("utf-16")
    assert list(sync_file(content, file_name, repo="a/b").items) == ["a/b#1", "a/b#2"]


def test_repository_comes_from_the_file_then_the_option_then_the_only_known_one():
    assert read_single_item([GH_PULL], repo="a/b").repo == "acme/shop"
    assert read_single_item([make_entry(1)], repo="A/B", repos=["c/d"]).repo == "a/b"
    assert "--file-repo" in get_sync_error([make_entry(1)])
    assert "--file-repo" in get_sync_error([make_entry(1)], repos=["a/b", "c/d"])

    store = sync_file([make_entry(1)], repos=["c/d"])
    store.repos.add("a/b")
    assert list(store.sync().items) == ["c/d#1"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ([{"number": 7}], "no `title`. Export more fields, with `gh pr list --state all --json number,title"),
        ([{"title": "x"}], "`number`"),
        ({"issues": [{"id": "10001"}]}, "`key`"),
        ({"issues": [{"key": "PAY-1"}]}, "PAY-1 has no `summary`"),
        ({"message": "Bad credentials"}, "Bad credentials"),
        ([GH_PULL, GH_PULL | {"labels": 3}], "entry 2: Expected"),
        (json.dumps([GH_PULL])[:-9], "truncated"),
        ('[\n{"number": 1,\n"title": oops}]', "line 3"),
        ('[]\n[{"number": 1}]\n\n[}', "line 4"),
        ('[{"number": NaN}]', "such as NaN"),
        ("", "empty"),
    ],
)
def test_invalid_export_is_rejected_with_its_cause(content, expected_message):
    assert expected_message in get_sync_error(content, "export.json")


@pytest.mark.parametrize("page", [{"total": 3}, {"isLast": False}])
def test_single_page_of_a_longer_search_is_read_with_a_note(page):
    store = sync_file({"issues": [make_jira_issue(resolution=None)]} | page)
    assert list(store.items) == ["PAY-12"]
    assert ["other pages" in note for note in store.notes] == [True]


def test_adf_tree_becomes_text():
    def make_node(node_type, *content, **fields):
        return {"type": node_type, "content": list(content)} | fields

    line = make_node(
        "paragraph",
        make_node("text", text="Ask "),
        make_node("mention", attrs={"text": "@Ann"}),
        make_node("hardBreak"),
    )
    bullet = make_node(
        "bulletList",
        make_node("listItem", make_node("paragraph", make_node("inlineCard", attrs={"url": "https://a.b"}))),
    )
    tree = make_node("doc", line, bullet, make_node("codeBlock", make_node("text", text="x = 1")))
    assert read_single_item(make_jira_issue(description=tree)).body == "Ask @Ann\n\n- https://a.b\n```\nx = 1\n```"


def test_epic_is_found_in_the_custom_field_that_the_file_names():
    page = {"issues": [make_jira_issue(customfield_1="PAY-1")]}
    assert read_single_item(page).parent == ""
    assert read_single_item(page | {"names": {"customfield_1": "Epic Link"}}).parent == "PAY-1"


@pytest.mark.parametrize(
    ("status", "category", "resolution", "done"),
    [
        ("Shipped", "done", None, True),
        ("Cancelled", "done", None, False),
        ("Closed", "done", "Won’t Do", False),
        ("Fermée", "done", "Doublon", False),
        ("Testing", "indeterminate", "Fixed", False),
        ("Reopened", "", "Fixed", False),
        ("Verified", "", "Fixed", True),
        ("Verified", "", None, False),
    ],
)
def test_abandoned_or_reopened_jira_issue_is_not_done(status, category, resolution, done):
    status = {"name": status, "statusCategory": {"key": category}}
    assert read_single_item(make_jira_issue(status=status, resolution=resolution and {"name": resolution})).done is done
