"""Batch mode: no request is submitted twice, and partial results are kept."""

import asyncio

import pytest

from materialize_pipeline.categorize.llm import batch_files, retries
from materialize_pipeline.categorize.llm.batch_api import BatchApi
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError
from materialize_pipeline_tests.support import llm
from materialize_pipeline_tests.support.llm import (
    build_settings,
    build_units,
    categorize_units,
    format_states,
    get_billed_usage,
    read_recorded_usage,
    run_worker,
)
from materialize_pipeline_tests.support.polling import wait_until_async

server, database_url = llm.server, llm.database_url


@pytest.fixture
def batch_settings(server):
    return build_settings(batch=True)


def list_batch_sizes(server):
    return [batch["request_counts"]["total"] for batch in server.batch_api.batches.values()]


async def start_orphaned_batch(server, database_url, settings):
    """Submit a batch of 30 units, and cancel its worker while the batch is in progress."""
    server.batch_api.is_paused = True
    task = asyncio.create_task(categorize_units(database_url, build_units(30), settings, run_id="stopped"))
    await wait_until_async(lambda: server.batch_api.poll_count)
    task.cancel()
    await asyncio.wait([task])


async def test_batch_returns_the_same_answers_and_deletes_its_files(server, database_url, batch_settings):
    batch_outcomes = await categorize_units(database_url, build_units(30), batch_settings)
    assert (list_batch_sizes(server), server.received_count, server.batch_api.files) == ([5], 0, {})
    assert read_recorded_usage(database_url) == get_billed_usage(server)
    assert format_states(await categorize_units(database_url, build_units(30))) == "c" * 30
    assert await categorize_units(database_url, build_units(30), run_id="forced", force=True) == batch_outcomes


async def test_restart_after_a_kill_resumes_polling(server, database_url, batch_settings):
    server.batch_api.is_paused = True
    with run_worker(database_url, 30, batch_settings):
        await wait_until_async(lambda: server.batch_api.poll_count)
    previous_poll_count = server.batch_api.poll_count
    restart_task = asyncio.create_task(
        categorize_units(database_url, build_units(36), batch_settings, run_id="restart")
    )
    await wait_until_async(lambda: server.batch_api.poll_count > previous_poll_count + 3)
    server.batch_api.is_paused = False

    assert format_states(await restart_task) == "a" * 36
    assert list_batch_sizes(server) == [5, 1]
    assert (
        read_recorded_usage(database_url, "run").requests,
        read_recorded_usage(database_url, "restart").requests,
    ) == (5, 1)


@pytest.mark.parametrize("is_created", [False, True])
async def test_crash_before_the_id_is_stored_submits_once(
    server, database_url, batch_settings, monkeypatch, is_created
):
    create_batch = BatchApi.create_batch

    async def raise_error(*arguments):
        if is_created:
            await create_batch(*arguments)
        raise ZeroDivisionError

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(BatchApi, "create_batch", raise_error)
        await categorize_units(database_url, build_units(30), batch_settings)
    server.batch_api.page_size = 1  # The next batch moves the first one to the second page.
    await categorize_units(database_url, build_units(6), build_settings(model="other", batch=True))

    assert set(format_states(await categorize_units(database_url, build_units(30), batch_settings))) <= {"a", "c"}
    assert sorted(list_batch_sizes(server)) == [1, 5]
    assert server.batch_api.files == {}


async def test_lost_creation_response_does_not_create_a_second_batch(server, database_url, batch_settings, monkeypatch):
    monkeypatch.setattr(retries, "INITIAL_BACKOFF_SECONDS", 0.001)
    server.batch_api.lost_creation_count = 1
    assert format_states(await categorize_units(database_url, build_units(30), batch_settings)) == "a" * 30
    assert list_batch_sizes(server) == [5]


async def test_batch_resumed_by_two_workers_is_recorded_once(server, database_url, batch_settings):
    await start_orphaned_batch(server, database_url, batch_settings)
    previous_poll_count = server.batch_api.poll_count
    workers = asyncio.gather(
        categorize_units(database_url, build_units(15), batch_settings),
        categorize_units(database_url, build_units(30, 15), batch_settings),
    )
    await wait_until_async(lambda: server.batch_api.poll_count > previous_poll_count + 10)
    server.batch_api.is_paused = False

    assert {state for outcomes in await workers for state in format_states(outcomes)} <= {"a", "c"}
    assert list_batch_sizes(server) == [5]
    assert read_recorded_usage(database_url) == get_billed_usage(server)


async def test_direct_mode_does_not_request_units_of_an_open_batch(server, database_url, batch_settings):
    await start_orphaned_batch(server, database_url, batch_settings)
    assert format_states(await categorize_units(database_url, build_units(36))) == "p" * 30 + "a" * 6
    server.batch_api.is_paused = False
    assert format_states(await categorize_units(database_url, build_units(36))) == "c" * 36
    assert set(server.counts_by_evidence.values()) == {1}


async def test_batch_that_is_not_found_is_resubmitted(server, database_url, batch_settings):
    await start_orphaned_batch(server, database_url, batch_settings)
    server.batch_api.batches.clear()
    server.batch_api.is_paused = False
    assert format_states(await categorize_units(database_url, build_units(30), batch_settings)) == "a" * 30


async def test_expired_batch_keeps_partial_results_and_resubmits_the_rest(server, database_url, batch_settings):
    server.batch_api.final_statuses.append("expired")
    assert format_states(await categorize_units(database_url, build_units(24), batch_settings)) == "a" * 24
    assert list_batch_sizes(server) == [4, 2]
    assert read_recorded_usage(database_url) == get_billed_usage(server)


async def test_cancelled_batch_is_not_resubmitted(server, database_url, batch_settings):
    server.batch_api.final_statuses.append("cancelled")
    outcomes = await categorize_units(database_url, build_units(24), batch_settings)
    assert (format_states(outcomes), list_batch_sizes(server)) == ("a" * 12 + "f" * 12, [4])
    assert "cancelled" in outcomes[-1].result.reason


async def test_failed_batch_stops_the_run_and_the_next_run_resubmits(server, database_url, batch_settings):
    server.batch_api.final_statuses.append("failed")
    with pytest.raises(LlmUnavailableError, match="could not be validated"):
        await categorize_units(database_url, build_units(12), batch_settings)
    assert format_states(await categorize_units(database_url, build_units(12), batch_settings)) == "a" * 12


async def test_invalid_answers_get_two_attempts_and_server_errors_three(server, database_url, batch_settings):
    server.faults_by_text = {"<1>": "unknown_category", "<7>": "context_length"}
    assert format_states(await categorize_units(database_url, build_units(12), batch_settings)) == "afaaaaafaaaa"
    assert list_batch_sizes(server) == [2, 7]

    server.faults_by_text = {"<1>": "server_error"}
    assert format_states(await categorize_units(database_url, build_units(2), batch_settings)) == "cf"
    assert list_batch_sizes(server) == [2, 7, 1, 1, 1]


async def test_quota_error_within_a_batch_keeps_completed_answers(server, database_url, batch_settings):
    server.faults_by_text, received_outcomes = {"<7>": "quota"}, []
    with pytest.raises(LlmUnavailableError, match="quota"):
        await categorize_units(database_url, build_units(12), batch_settings, received=received_outcomes)
    assert format_states(received_outcomes) == "a" * 6


@pytest.mark.parametrize(("limit", "value"), [("max_requests", 2), ("max_bytes", 10_000)])
async def test_batches_are_split_at_the_size_limits(server, database_url, batch_settings, monkeypatch, limit, value):
    setattr(server.batch_api, limit, value)
    monkeypatch.setattr(batch_files, limit.upper(), value)
    assert format_states(await categorize_units(database_url, build_units(30), batch_settings)) == "a" * 30
    assert list_batch_sizes(server) == [2, 2, 1]


async def test_batch_is_halved_until_it_fits_the_enqueued_token_limit(server, database_url, batch_settings):
    server.batch_api.max_enqueued_requests = 3
    assert format_states(await categorize_units(database_url, build_units(48), batch_settings)) == "a" * 48
    assert list_batch_sizes(server) == [8, 4, 2, 2, 2, 2]


async def test_budget_is_enforced_in_batch_mode(server, database_url):
    states = format_states(
        await categorize_units(
            database_url, build_units(300), build_settings(batch=True, max_tokens=20_000, max_output_tokens=800)
        )
    )
    assert 17_000 < server.input_tokens + server.output_tokens <= 20_000
    assert states == "a" * server.billed_unit_count + "p" * (300 - server.billed_unit_count)


async def test_open_batch_keeps_its_reservation_after_its_worker_exits(server, database_url):
    await start_orphaned_batch(server, database_url, build_settings(batch=True, max_tokens=30_000))
    assert (
        format_states(
            await categorize_units(
                database_url, build_units(106, 100), build_settings(max_tokens=30_000), run_id="stopped"
            )
        )
        == "p" * 6
    )


async def test_missing_batch_api_is_reported(server, database_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/nowhere")
    with pytest.raises(LlmUnavailableError, match="has no Batch API"):
        await categorize_units(database_url, build_units(6), build_settings(batch=True))
