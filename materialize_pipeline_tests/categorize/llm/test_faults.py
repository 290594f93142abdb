"""The handling of endpoint and model faults, through the real SDK."""

import asyncio
import socket
import time
import traceback
from collections import Counter
from email.utils import formatdate

import pytest

from materialize_pipeline.categorize.llm import circuit_breaker, client, retries, watchdog
from materialize_pipeline.categorize.llm.categorizer import BUDGET_EXHAUSTED, categorize_with_llm
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError
from materialize_pipeline.domain.answers import Answer, Failure
from materialize_pipeline_tests.support import llm
from materialize_pipeline_tests.support.llm import (
    build_settings,
    build_units,
)
from materialize_pipeline_tests.support.polling import wait_until_async

server = llm.server


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "INITIAL_BACKOFF_SECONDS", 0.001)


async def collect_failures(units, **settings):
    results, _, _ = await categorize_with_llm(units, build_settings(**settings))
    return {index: result.reason for index, result in enumerate(results) if isinstance(result, Failure)}


async def get_fatal_error_message(unit_count=600, **settings):
    with pytest.raises(LlmUnavailableError) as error_info:
        await collect_failures(build_units(unit_count), **settings)
    assert "\n" not in str(error_info.value)
    return str(error_info.value)


async def test_identical_evidence_is_sent_once_and_usage_matches_the_server(server):
    results, *tokens = await categorize_with_llm(build_units(7) * 2, build_settings())
    assert results[:7] == results[7:]
    assert all(isinstance(result, Answer) and result.cited == (0, 1) for result in results)
    assert (server.billed_request_count, server.billed_unit_count, tokens) == (
        2,
        7,
        [server.input_tokens, server.output_tokens],
    )


async def test_budget_is_enforced_without_postgres(server):
    server.inject("dropped")
    failures = await collect_failures(build_units(120), max_tokens=12_000)
    assert 8000 < server.input_tokens + server.output_tokens <= 12_000
    assert set(failures.values()) == {BUDGET_EXHAUSTED.reason}


@pytest.mark.parametrize("fault", ["rate_limit", "server_error", "unavailable", "timeout", "dropped"])
async def test_transient_fault_is_retried(server, fault):
    server.inject(fault)
    assert await collect_failures(build_units(6), timeout_seconds=1.5) == {}
    assert (server.received_count, server.billed_request_count) == (2, 1)


@pytest.mark.parametrize(("fault", "reason"), [("server_error", "HTTP 500"), ("dropped", "dropped")])
async def test_only_the_unit_that_causes_a_server_error_fails(server, fault, reason):
    server.faults_by_text = {"<8>": fault}
    failures = await collect_failures(build_units(18))
    assert list(failures) == [8]
    assert reason in failures[8]


async def test_many_unit_specific_errors_do_not_open_the_circuit_breaker(server):
    server.faults_by_text = {f"<{index}>": "server_error" for index in range(0, 120, 6)}
    assert list(await collect_failures(build_units(120), concurrency=20)) == list(range(0, 120, 6))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("malformed", "no well-formed answer"),
        ("missing_unit", "no well-formed answer"),
        ("repeated_unit", "more than once"),
        ("unknown_category", "unknown category: made.up"),
        ("zero_weights", "weights"),
        ("nan_weight", "weights"),
        ("infinite_weight", "weights"),
        ("foreign_citation", "own lines"),
    ],
)
async def test_invalid_answer_is_retried_once_in_isolation_and_valid_answers_are_kept(server, fault, reason):
    server.faults_by_text = {"<2>": fault}
    failures = await collect_failures(build_units(6))
    assert list(failures) == [2]
    assert reason in failures[2]
    assert (server.billed_request_count, Counter(server.counts_by_evidence.values())) == (2, {1: 5, 2: 1})


@pytest.mark.parametrize(("fault", "request_count"), [("truncated", 2), ("refusal", 7), ("context_length", 7)])
async def test_units_missing_from_a_response_are_retried(server, fault, request_count):
    server.inject(fault)
    assert await collect_failures(build_units(6)) == {}
    assert server.received_count == request_count


@pytest.mark.parametrize(
    ("fault", "reason"), [("refusal", "refused"), ("context_length", "context"), ("content_filter", "filtered")]
)
async def test_only_the_unit_that_invalidates_its_request_fails(server, fault, reason):
    server.faults_by_text = {"<2>": fault}
    failures = await collect_failures(build_units(6))
    assert (list(failures), server.received_count) == ([2], 7)
    assert reason in failures[2]


@pytest.mark.parametrize(
    ("fault", "hint"), [("bad_key", "OPENAI_API_KEY"), ("unknown_model", "--model"), ("quota", "Add credit")]
)
async def test_fatal_error_stops_the_run_without_retries(server, fault, hint):
    server.outage = fault
    assert hint in await get_fatal_error_message()
    assert server.received_count <= 4


async def test_temperature_is_sent_only_if_set(server):
    assert await collect_failures(build_units(1), model="gpt-5-mini") == {}
    assert "temperature" in await get_fatal_error_message(model="gpt-5-mini", temperature=0.0)


@pytest.mark.parametrize(("fault", "max_request_count"), [("unavailable", 72), ("dropped", 72), ("refusal", 105)])
async def test_outage_stops_the_run_after_few_requests(server, fault, max_request_count):
    server.outage = fault
    assert "is unavailable" in await get_fatal_error_message(6000)
    assert server.received_count <= max_request_count


async def test_persistent_rate_limit_stops_the_run(server, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "ANSWER_TIMEOUT_SECONDS", 0.1)
    server.outage = "rate_limit"
    assert "429" in await get_fatal_error_message()


async def test_retry_after_above_the_maximum_stops_the_run(server):
    server.outage, server.retry_after = "rate_limit", formatdate(time.time() + 7200, usegmt=True)
    assert "Retry-After is 7" in await get_fatal_error_message()


async def test_closed_port_stops_the_run(monkeypatch):
    with socket.socket() as closed_socket:  # Bound but not listening, so it refuses connections.
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed_socket.getsockname()[1]}/v1")
        assert "no connection" in await get_fatal_error_message(1)


@pytest.fixture
def short_watchdog_timeouts(monkeypatch):
    for name, seconds in [("INACTIVITY_SECONDS", 0.05), ("PROBE_TIMEOUT_SECONDS", 0.3)]:
        monkeypatch.setattr(watchdog, name, seconds)
    monkeypatch.setattr(client, "GRACE_SECONDS", 0)


async def test_watchdog_detects_a_server_that_hangs_from_the_start(server, short_watchdog_timeouts, monkeypatch):
    monkeypatch.setattr(watchdog, "INITIAL_PROBE_TIMEOUT_SECONDS", 0.1)
    server.outage = "timeout"
    assert "does not respond" in await get_fatal_error_message()


async def test_watchdog_detects_a_fast_server_that_starts_to_hang(server, short_watchdog_timeouts):
    task = asyncio.create_task(get_fatal_error_message(6000))
    await wait_until_async(lambda: server.billed_request_count > 8)
    server.outage = "timeout"
    assert "does not respond" in await task


async def test_watchdog_tolerates_a_slow_server_that_ignores_probes(server, short_watchdog_timeouts):
    server.latency = 1
    task = asyncio.create_task(collect_failures(build_units(6)))
    await wait_until_async(lambda: server.in_flight_count)
    server.responds_to_probes = False
    assert await task == {}


def test_outage_detection_timeouts_sum_to_under_a_minute(monkeypatch):
    monkeypatch.undo()
    probe_seconds = watchdog.INITIAL_PROBE_TIMEOUT_SECONDS + watchdog.PROBE_TIMEOUT_SECONDS
    assert probe_seconds + 1.1 * watchdog.INACTIVITY_SECONDS + client.GRACE_SECONDS < 60
    assert circuit_breaker.ANSWER_TIMEOUT_SECONDS + 2 * retries.MAX_BACKOFF_SECONDS + client.GRACE_SECONDS < 60


async def test_concurrency_decreases_to_the_server_limit(server):
    server.max_concurrency, server.latency = 4, 0.02
    assert await collect_failures(build_units(600), concurrency=32) == {}
    assert server.billed_request_count == 100
    assert server.received_count < 100 + 28 + 25


async def test_concurrency_recovers_after_a_rate_limit(server):
    server.inject("rate_limit", 4)
    server.hold_after = 30
    task = asyncio.create_task(collect_failures(build_units(300)))
    await wait_until_async(lambda: server.held_count == 4)
    server.release()
    assert await task == {}


async def test_nothing_is_sent_until_retry_after_has_passed(server):
    server.latency, server.retry_after = 0.1, 30
    server.faults_by_text = {"<0>": "rate_limit"}
    task = asyncio.create_task(collect_failures(build_units(600)))
    await wait_until_async(lambda: server.billed_request_count >= 3)
    await asyncio.sleep(0.5)
    assert server.received_count <= 7  # Each other task may send one more request before the 429 is read.
    task.cancel()


@pytest.mark.parametrize("key", ["sk-proj-" + "a1B2" * 10, "plain words key"])
async def test_api_key_is_redacted_from_errors(server, monkeypatch, key):
    server.api_key = "another"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(LlmUnavailableError, match="Incorrect API key") as error_info:
        await collect_failures(build_units(1))
    assert key not in "".join(traceback.format_exception(error_info.value))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("OPENAI_BASE_URL", "", "needs OPENAI_API_KEY"),
        ("OPENAI_BASE_URL", "not a url", "must look like"),
        ("OPENAI_BASE_URL", "http://[broken/v1", "must look like"),
        ("OPENAI_API_KEY", "sk-\nabc", "Copy it again"),
    ],
)
async def test_invalid_variable_is_reported_before_any_request(server, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    assert message in await get_fatal_error_message()
    assert server.received_count == 0
