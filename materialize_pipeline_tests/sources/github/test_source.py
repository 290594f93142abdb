import re

import pytest
from graphql import GraphQLError

from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.github import GitHubSource
from materialize_pipeline_tests.fakes.github import GitHubServer
from materialize_pipeline_tests.fakes.http import HttpResponse
from materialize_pipeline_tests.support.api_sources import build_source


@pytest.fixture
def server():
    with GitHubServer() as server:
        yield server


def test_pull_request_has_all_its_commits_labels_and_closing_references(server, api_store):
    server.put(
        7,
        "PullRequest",
        state="MERGED",
        mergedAt="2026-02-01T10:00:00Z",
        mergeCommit={"oid": "abc"},
        author={"__typename": "Bot", "login": "dependabot"},
        commits=[f"{index:040x}" for index in range(301)],
        closes=[("Acme/Other", index) for index in range(130)],
        labels=[f"label {index}" for index in range(21)],
    )
    item = api_store.sync().items["acme/shop#7"]
    assert (item.kind, item.done, item.branch, item.merge_commit) == ("pr", True, "branch-7", "acme/shop@abc")
    assert (item.author, item.is_bot, item.closed_at.day) == ("dependabot[bot]", True, 1)
    assert item.commits == tuple(f"acme/shop@{index:040x}" for index in range(301))
    assert item.closes == tuple(f"acme/other#{index}" for index in range(130))
    assert len(item.labels) == 21


def test_issue_has_its_type_and_parent(server, api_store):
    parent = {"number": 1, "url": "https://github.example/acme/plans/issues/1", "title": "Checkout"}
    server.put(2, issueType={"name": "Bug"}, parent=parent, author=None, state="CLOSED", stateReason="COMPLETED")
    item = api_store.sync().items["acme/shop#2"]
    assert (item.type, item.parent, item.parent_title, item.done) == ("Bug", "acme/plans#1", "Checkout", True)


def test_older_enterprise_server_is_read_without_unsupported_fields(server, api_store, postgres_server):
    server.endpoint, server.supports_sub_issues = "/api/graphql", False
    api_store.source = build_source(server, postgres_server, GITHUB_API_URL=f"{server.url}/api/v3/")
    server.populate(3)
    assert api_store.sync().titles == server.titles


def test_renamed_repository_keeps_the_configured_name(server, api_store):
    server.repo_names.insert(0, "acme/store")
    server.populate(2)
    server.put(3, "PullRequest", closes=[("acme/store", 1)])
    assert api_store.sync().items["acme/shop#3"].closes == ("acme/shop#1",)
    server.delete(1)
    assert api_store.sync().titles == server.titles


@pytest.mark.parametrize(
    ("status", "body"),
    [(403, {"message": "API rate limit exceeded"}), (200, {"errors": [{"type": "RATE_LIMITED"}]}), (429, {})],
)
def test_exhausted_quota_waits_for_the_reset_by_server_time(server, api_store, retry_delays, status, body):
    reset_time = int(server.now.timestamp()) + 900
    server.queue_responses(HttpResponse(body, status, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": reset_time}))
    api_store.sync()
    assert retry_delays == [901]


def test_secondary_limit_without_headers_waits_a_minute_and_backs_off(server, api_store, retry_delays):
    headers = {"x-ratelimit-remaining": 4000, "x-ratelimit-reset": int(server.now.timestamp()) + 900}
    server.queue_responses(*[HttpResponse({"message": "You have exceeded a secondary rate limit"}, 403, headers)] * 2)
    api_store.sync()
    assert retry_delays == [60, 120]


def test_successful_response_that_exhausts_the_quota_delays_the_next_request(server, api_store, retry_delays):
    counts = {"data": {"repository": {"issues": {"totalCount": 0}, "pullRequests": {"totalCount": 0}}}}
    reset_time = int(server.now.timestamp()) + 30
    server.queue_responses(HttpResponse(counts, headers={"x-ratelimit-remaining": 0, "x-ratelimit-reset": reset_time}))
    api_store.sync()
    assert retry_delays == [31]


PARTIAL_RESULT = {"data": {"repository": {"page": {"nodes": [None]}}}, "errors": [{"type": "RESOURCE_LIMITS_EXCEEDED"}]}


@pytest.mark.parametrize(
    "fault", [HttpResponse(b"<html>", 502), HttpResponse(status=504), HttpResponse(PARTIAL_RESULT)]
)
def test_page_size_is_halved_until_the_query_succeeds(server, api_store, fault):
    server.populate(40)

    def reject_large_pages(request):
        is_large = server.is_page(request) and int(re.search(r"first: (\d+)", request.body["query"])[1]) > 9
        return fault if is_large else None

    server.intercept = reject_large_pages
    assert api_store.sync().titles == server.titles

    server.intercept = lambda request: fault if server.is_page(request) else None
    with pytest.raises(PipelineError, match="smallest page"):
        api_store.sync()


def test_hidden_issues_cause_one_search_and_do_not_mask_a_deletion(server, api_store):
    server.populate(5)
    server.hidden_issue_count = 2
    api_store.sync()
    server.requests.clear()
    api_store.sync()
    assert not any("issueOrPullRequest" in request.body["query"] for request in server.requests)
    server.delete(2)
    assert api_store.sync().titles == server.titles


def test_search_for_a_recent_deletion_stops_early(server, api_store):
    server.populate(350)
    api_store.sync()
    server.delete(340)
    server.requests.clear()
    assert api_store.sync().titles == server.titles
    assert sum("issueOrPullRequest" in request.body["query"] for request in server.requests) == 1


def test_old_issue_that_appears_without_an_update_is_read(server, api_store):
    server.populate(5)
    hidden_entry = server.entries.pop(2)
    api_store.sync()
    server.entries[2] = hidden_entry
    assert api_store.sync().titles == server.titles


def test_parent_that_the_token_cannot_read_does_not_fail_the_sync(server, api_store):
    def raise_forbidden(info):
        raise GraphQLError("FORBIDDEN")

    server.put(1, parent=raise_forbidden)
    assert api_store.sync().items["acme/shop#1"].parent == ""


def test_repository_that_cannot_be_read_is_an_input_error(server, api_store):
    server.repo_names = ["acme/other"]
    with pytest.raises(InputError, match="no repository acme/shop"):
        api_store.sync()
    server.queue_responses(HttpResponse({"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]}))
    with pytest.raises(InputError, match="Resource not accessible"):
        api_store.sync()


@pytest.mark.parametrize("name", ["shop", "a/b/c", 'a/b") {', ""])
def test_malformed_name_is_rejected(name):
    with pytest.raises(InputError, match="github:OWNER/REPO"):
        GitHubSource(name, Settings())
