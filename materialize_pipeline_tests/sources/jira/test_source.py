from datetime import timedelta

import pytest

from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.api import incremental_sync
from materialize_pipeline.sources.jira import JiraSource
from materialize_pipeline_tests.fakes.http import HttpResponse
from materialize_pipeline_tests.fakes.jira import EPIC_FIELD, JiraServer
from materialize_pipeline_tests.support.api_sources import build_settings, build_source
from materialize_pipeline_tests.support.source_sync import MemoryStore, SimulatedCrash

cloud_only = pytest.mark.parametrize("server", [True], indirect=True)


@pytest.fixture(params=[True, False], ids=["cloud", "data_center"])
def server(request):
    with JiraServer(cloud=request.param) as server:
        server.page_size = 5
        yield server


def test_issue_has_its_text_epic_and_resolution(server, api_store):
    adf_document = {
        "type": "doc",
        "content": [{"type": "paragraph", "content": [{"type": "text", "text": "Card fails"}]}],
    }
    server.put(
        12,
        status={"name": "Shipped", "statusCategory": {"key": "done"}},
        resolutiondate="2026-02-01T10:00:00.000-0800",
        description=adf_document if server.cloud else "Card fails",
        **({"parent": {"key": "PAY-1"}} if server.cloud else {EPIC_FIELD: "PAY-1"}),
    )
    item = api_store.sync().items["PAY-12"]
    assert (item.body, item.parent, item.done) == ("Card fails", "PAY-1", True)
    assert (item.closed_at.isoformat(), item.url) == ("2026-02-01T10:00:00-08:00", "https://jira.example/browse/PAY-12")


def test_moved_issue_is_removed_and_archived_issue_is_kept(server, api_store):
    server.populate(12)
    api_store.sync()
    server.move(3, "OPS-9")
    server.unindexed_numbers = {7}
    assert api_store.sync().titles == server.titles
    server.requests.clear()
    api_store.sync()
    assert not any("/issue/" in request.path for request in server.requests)


def test_edit_that_is_indexed_late_is_read(server, api_store):
    server.populate(3)
    api_store.sync()
    server.put(2, title="Late")
    server.unindexed_numbers = {2}
    server.wait(1_200)
    assert api_store.sync().items["PAY-2"].title == "Title 2"
    server.unindexed_numbers = set()
    server.wait(86_400)
    assert api_store.sync().items["PAY-2"].title == "Late"


def test_rate_limit_waits_for_an_iso_8601_reset_time(server, api_store, retry_delays):
    server.queue_responses(
        HttpResponse(status=429, headers={"X-RateLimit-Reset": (server.now + timedelta(seconds=40)).isoformat()})
    )
    api_store.sync()
    assert retry_delays == [41]


@cloud_only
def test_expired_page_token_restarts_the_scan(server, api_store, monkeypatch):
    monkeypatch.setattr(incremental_sync, "ITEMS_PER_BATCH", 5)
    server.populate(20)
    with pytest.raises(SimulatedCrash):
        api_store.sync(crash_at_step=4)
    server.page_token_prefix = "b"
    assert api_store.sync().titles == server.titles


@cloud_only
def test_empty_page_with_a_token_is_not_the_end(server, api_store):
    server.populate(7)
    empty_pages = [HttpResponse({"issues": [], "nextPageToken": "a0", "isLast": False})]
    server.intercept = lambda request: empty_pages.pop() if empty_pages and server.is_page(request) else None
    assert api_store.sync().titles == server.titles


@cloud_only
@pytest.mark.parametrize("issues", [[], [{"key": "PAY-1", "fields": {"summary": "Again"}}]])
def test_pagination_loop_is_an_error(server, api_store, monkeypatch, issues):
    monkeypatch.setattr(incremental_sync, "MAX_EMPTY_PAGES", 3)

    def return_endless_page(request):
        return server.is_page(request) and HttpResponse({"issues": issues, "nextPageToken": str(len(server.requests))})

    server.intercept = return_endless_page
    with pytest.raises(PipelineError, match="pagination loop"):
        api_store.sync()


def test_unknown_project_and_missing_url_are_input_errors(server, postgres_url):
    with pytest.raises(InputError, match="no project NOPE"):
        MemoryStore(JiraSource("nope", build_settings(server, postgres_url))).sync()
    with pytest.raises(InputError, match="JIRA_URL"):
        MemoryStore(build_source(server, postgres_url, JIRA_URL="")).sync()


def test_project_key_containing_jql_is_rejected():
    with pytest.raises(InputError, match="jira:PAY"):
        JiraSource('PAY" OR project = "HR', Settings())
