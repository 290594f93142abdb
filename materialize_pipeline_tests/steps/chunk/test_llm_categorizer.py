"""Direct LLM requests: each answer is billed once, across reruns, failures and crashes."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from materialize_pipeline.cache import PostgresCache
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError
from materialize_pipeline.domain.answers import Answer, Evidence
from materialize_pipeline.steps.chunk.llm_categorizer import estimate_requests, request_llm_answers
from materialize_pipeline_tests.support import llm
from materialize_pipeline_tests.support.llm import (
    build_settings,
    build_unit,
    build_units,
    categorize_units,
    format_states,
    get_billed_usage,
    read_recorded_usage,
    run_worker,
)
from materialize_pipeline_tests.support.polling import wait_until_async

server, database_url = llm.server, llm.database_url


async def test_six_units_share_a_request_and_a_second_run_sends_none(server, database_url, monkeypatch):
    first = await categorize_units(database_url, build_units(60))
    monkeypatch.delenv("OPENAI_BASE_URL")  # A run without cache misses needs no endpoint.
    second = await categorize_units(database_url, build_units(60), run_id="second")

    assert (format_states(first), format_states(second)) == ("a" * 60, "c" * 60)
    assert [outcome.result for outcome in first] == [outcome.result for outcome in second]
    assert server.received_count == 10
    assert read_recorded_usage(database_url) == get_billed_usage(server)


async def test_misses_between_hits_fill_whole_requests(server, database_url):
    await categorize_units(database_url, build_units(120)[::2])
    server.reset()
    assert format_states(await categorize_units(database_url, build_units(120))) == "ca" * 60
    assert server.billed_request_count == 10


async def test_model_change_invalidates_answers_and_packing_change_does_not(server, database_url):
    await categorize_units(database_url, build_units(6))
    assert (
        format_states(
            await categorize_units(database_url, build_units(6), build_settings(units_per_request=2, concurrency=1))
        )
        == "c" * 6
    )
    assert format_states(await categorize_units(database_url, build_units(6), build_settings(model="other"))) == "a" * 6


async def test_force_requests_again_but_its_retry_does_not(server, database_url):
    await categorize_units(database_url, build_units(12))
    assert format_states(await categorize_units(database_url, build_units(6), run_id="forced", force=True)) == "a" * 6
    assert (
        format_states(await categorize_units(database_url, build_units(12), run_id="forced", force=True))
        == "c" * 6 + "a" * 6
    )
    assert set(server.counts_by_evidence.values()) == {2}


async def test_force_during_an_outage_keeps_cached_answers(server, database_url):
    original_outcomes = await categorize_units(database_url, build_units(6))
    server.outage = "server_error"
    assert format_states(await categorize_units(database_url, build_units(6), run_id="forced", force=True)) == "f" * 6
    assert [outcome.result for outcome in await categorize_units(database_url, build_units(6))] == [
        outcome.result for outcome in original_outcomes
    ]


async def test_next_run_requests_only_failed_units(server, database_url):
    server.faults_by_text = {"<3>": "server_error", "<8>": "unknown_category"}
    assert format_states(await categorize_units(database_url, build_units(12))) == "aaafaaaafaaa"
    assert read_recorded_usage(database_url) == get_billed_usage(server)

    server.faults_by_text = {}
    server.reset()
    assert format_states(await categorize_units(database_url, build_units(12))) == "cccaccccaccc"
    assert (server.billed_request_count, server.billed_unit_count) == (1, 2)


async def test_unclear_answer_is_cached(server, database_url):
    server.faults_by_text = {"<0>": "unclear"}
    await categorize_units(database_url, build_units(1))
    [outcome] = await categorize_units(database_url, build_units(1))
    assert (outcome.result, outcome.cached, server.billed_request_count) == (Answer({}), True, 1)


@pytest.mark.parametrize("batch", [False, True])
async def test_empty_evidence_is_unclear_without_a_request(server, database_url, batch):
    [outcome] = await categorize_units(database_url, [Evidence.from_lines(())], build_settings(batch=batch))
    assert (outcome.result, server.billed_request_count) == (Answer({}), 0)


async def test_exhausted_quota_keeps_responses_in_flight(server, database_url):
    server.latency, server.faults_by_text, received_outcomes = 0.1, {"<30>": "quota"}, []
    with pytest.raises(LlmUnavailableError, match="quota"):
        await categorize_units(database_url, build_units(600), received=received_outcomes)
    assert 30 <= len(received_outcomes) == server.billed_unit_count < 100
    assert read_recorded_usage(database_url) == get_billed_usage(server)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
async def test_interrupted_worker_repeats_no_completed_request(server, database_url, signal_number):
    server.hold_after = 7
    with run_worker(database_url, 120, build_settings()) as process:
        await wait_until_async(lambda: server.held_count == 4 and server.billed_request_count == 7)
        process.send_signal(signal_number)
        assert process.wait(10) != 0
    server.release()

    assert format_states(await categorize_units(database_url, build_units(120))).count("c") == 42
    assert set(server.counts_by_evidence.values()) == {1}
    assert read_recorded_usage(database_url) == get_billed_usage(server)


async def test_killed_worker_repeats_only_in_flight_requests(server, database_url):
    with run_worker(database_url, 900, build_settings()) as process:
        await wait_until_async(lambda: server.billed_request_count >= 40)
        process.kill()
    assert "p" not in format_states(await categorize_units(database_url, build_units(900)))
    assert len(server.counts_by_evidence) == 900
    assert server.billed_unit_count <= 900 + 4 * 6


async def test_input_read_ahead_is_bounded(server, database_url):
    consumed_count = 0

    async def iter_units():
        nonlocal consumed_count
        while True:
            consumed_count += 1
            yield build_unit(consumed_count)

    server.hold_after = 0
    async with PostgresCache(database_url) as cache:
        outcomes = request_llm_answers(
            iter_units(), settings=build_settings(), cache=cache, postgres_url=database_url, run_id="run", force=False
        )
        next_outcome = asyncio.ensure_future(anext(outcomes))
        await wait_until_async(lambda: server.held_count == 4)
        next_outcome.cancel()
        await asyncio.wait([next_outcome])
    assert consumed_count < 1000


async def test_estimate_has_the_exact_request_bodies_and_sends_nothing(server, database_url):
    await categorize_units(database_url, build_units(10))
    server.reset()
    async with PostgresCache(database_url) as cache:
        estimate = await estimate_requests(build_units(300), settings=build_settings(), cache=cache, force=False)
        forced_estimate = await estimate_requests(build_units(300), settings=build_settings(), cache=cache, force=True)
    assert (estimate.units, estimate.cached, estimate.requests, server.received_count) == (300, 10, 49, 0)
    assert (forced_estimate.cached, forced_estimate.requests) == (0, 50)

    await categorize_units(database_url, build_units(300))
    assert sorted(estimate.iter_bodies()) == sorted(body.decode() for body in server.bodies)
    assert estimate.input_tokens == pytest.approx(server.input_tokens, rel=0.05)
    assert estimate.output_tokens == pytest.approx(server.output_tokens, rel=0.4)


async def test_requests_are_limited_by_character_count(server, database_url):
    await categorize_units(database_url, build_units(12), build_settings(request_characters=700))
    assert [json.loads(body)["messages"][1]["content"].count("# unit") for body in server.bodies] == [2] * 6


@pytest.mark.parametrize(
    ("module", "heavy_modules"),
    [("steps.chunk.llm_categorizer", {"openai"}), ("categorize.llm.version", {"openai", "psycopg"})],
)
def test_heavy_libraries_are_imported_lazily(module, heavy_modules):
    script = f"import sys, materialize_pipeline.{module}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert f"materialize_pipeline.{module}" in loaded_modules
    assert heavy_modules.isdisjoint(loaded_modules)
