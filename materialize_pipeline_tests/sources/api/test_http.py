import pytest

from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.sources.api import http
from materialize_pipeline_tests.fakes.github import GitHubServer
from materialize_pipeline_tests.fakes.http import DISCONNECT, HttpResponse
from materialize_pipeline_tests.support.api_sources import build_source
from materialize_pipeline_tests.support.source_sync import MemoryStore


def test_rate_limit_waits_for_retry_after_or_backs_off(server, api_store, retry_delays):
    server.populate(1)
    server.queue_responses(HttpResponse(status=429, headers={"Retry-After": 7}), *[HttpResponse(status=429)] * 2)
    assert api_store.sync().titles == server.titles
    assert retry_delays == [7, 120, 240]


def test_retry_after_above_the_maximum_fails_without_waiting(server, api_store, retry_delays):
    server.queue_responses(HttpResponse(status=429, headers={"Retry-After": 200_000}))
    with pytest.raises(PipelineError, match=r"rate limit exceeded after 0 waits \(retry_after=200000s"):
        api_store.sync()
    assert retry_delays == []


def test_persistent_rate_limit_fails_after_six_waits(server, api_store, retry_delays):
    server.intercept = lambda request: HttpResponse(status=503, headers={"Retry-After": 2})
    with pytest.raises(PipelineError, match="rate limit exceeded after 6 waits"):
        api_store.sync()
    assert retry_delays == [2] * 6


def test_short_outage_is_retried_and_long_outage_keeps_stored_batches(server, api_store, retry_delays):
    server.populate(20)
    server.queue_responses(DISCONNECT, HttpResponse(status=500), HttpResponse(status=503))
    assert len(api_store.sync().items) == 20
    assert retry_delays == [1, 2, 4]

    new_store = MemoryStore(api_store.source)
    server.requests.clear()
    server.intercept = lambda request: HttpResponse(status=500) if len(server.list_page_requests()) > 3 else None
    with pytest.raises(PipelineError, match="status 500 after 4 attempts"):
        new_store.sync()
    assert 8 <= len(new_store.items) < 20
    assert retry_delays == [1, 2, 4] * 2


def test_token_is_not_sent_to_a_redirect_target_or_a_proxy(server, api_store, monkeypatch):
    with GitHubServer() as other_server:
        monkeypatch.setenv("HTTP_PROXY", other_server.url)
        monkeypatch.setenv("NO_PROXY", "")
        monkeypatch.setenv("no_proxy", "")
        server.queue_responses(HttpResponse(status=307, headers={"Location": f"{other_server.url}/graphql"}))
        with pytest.raises(InputError, match="redirects"):
            api_store.sync()
    assert (len(server.requests), other_server.requests) == (1, [])


@pytest.mark.parametrize("token", ["", "wrong-secret", "two\nsecret lines"])
def test_invalid_token_error_names_only_the_variable_and_removes_nothing(server, api_store, postgres_server, token):
    server.populate(2)
    api_store.sync()
    api_store.source = build_source(server, postgres_server, GITHUB_TOKEN=token, JIRA_API_TOKEN=token)
    with pytest.raises(InputError, match="_TOKEN") as raised:
        api_store.sync()
    assert "secret" not in str(raised.value)
    assert len(api_store.items) == 2


@pytest.mark.parametrize("url", ["http://host.invalid", "host.invalid", "https://ann:secret@host.invalid", "https://"])
def test_insecure_url_is_rejected_before_any_request(url):
    with pytest.raises(InputError, match="https://HOST"):
        http.HttpClient("Jira", url, "Bearer secret", credential_names="", get_effective_status=None)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"a":' * 100_000, b" " * 2_000_000], ids=len)
def test_invalid_response_body_is_an_expected_error(server, api_store, monkeypatch, body):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1_000_000)
    server.queue_responses(HttpResponse(body))
    with pytest.raises(PipelineError, match="Check its URL"):
        api_store.sync()


def test_lone_surrogate_and_nul_do_not_fail_a_sync(server, api_store):
    server.put(1, title="Cut \ud83d \x00 \\ud83d 😀")
    assert list(api_store.sync().titles.values()) == ["Cut \ufffd \x00 \\ud83d 😀"]
