"""The token budget and the concurrency limit apply across all workers of a run."""

import asyncio

import pytest

from materialize_pipeline.categorize.llm.budget import InMemoryBudgetStore, TokenBudget
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.postgres.budget import PostgresBudgetStore, list_usage, read_exhausted_limits
from materialize_pipeline.postgres.connection import connect, connect_async
from materialize_pipeline.postgres.slots import SharedSlots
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


def count_billed_tokens(server):
    return server.input_tokens + server.output_tokens


@pytest.mark.parametrize("max_tokens", [0, 1000, 3000, 10_000, 40_000])
async def test_budget_is_nearly_used_in_priority_order_and_never_exceeded(server, database_url, max_tokens):
    states = format_states(
        await categorize_units(database_url, build_units(300), build_settings(max_tokens=max_tokens))
    )

    assert max_tokens - 2500 < count_billed_tokens(server) <= max_tokens
    assert states == "a" * server.billed_unit_count + "p" * (300 - server.billed_unit_count)
    assert read_recorded_usage(database_url) == get_billed_usage(server)


async def test_exhausted_budget_still_reads_the_cache_and_the_next_run_continues(server, database_url):
    settings = build_settings(max_tokens=8000)
    answered_count = format_states(await categorize_units(database_url, build_units(90), settings)).count("a")
    assert (
        format_states(await categorize_units(database_url, build_units(90)[::-1], settings))
        == "p" * (90 - answered_count) + "c" * answered_count
    )
    assert format_states(await categorize_units(database_url, build_units(90), settings, run_id="next")).startswith(
        "c" * answered_count + "a" * answered_count
    )
    assert [row.run_id for row in list_usage(database_url)] == ["run", "next"]
    assert (
        read_recorded_usage(database_url, "run").requests + read_recorded_usage(database_url, "next").requests
        == server.billed_request_count
    )


async def test_workers_share_one_budget(server, database_url):
    server.latency = 0.01
    settings = build_settings(max_tokens=60_000, concurrency=8, max_output_tokens=1000)
    await asyncio.gather(
        *(categorize_units(database_url, build_units(start + 300, start), settings) for start in (0, 300, 600))
    )
    assert 57_000 < count_billed_tokens(server) <= 60_000
    assert read_recorded_usage(database_url) == get_billed_usage(server)


async def test_invalid_answers_count_against_the_budget(server, database_url):
    server.outage = "refusal"
    assert "a" not in format_states(
        await categorize_units(database_url, build_units(60), build_settings(max_tokens=10_000))
    )
    assert 7000 < count_billed_tokens(server) <= 10_000


async def test_failed_requests_release_their_reservations(server, database_url):
    server.inject("server_error", 5)
    assert (
        format_states(await categorize_units(database_url, build_units(6), build_settings(max_tokens=6000))) == "a" * 6
    )


async def test_workers_together_use_exactly_the_configured_concurrency(server, database_url):
    server.latency, server.hold_after, settings = 0.03, 0, build_settings(concurrency=5)
    workers = asyncio.gather(
        *(categorize_units(database_url, build_units(start + 120, start), settings) for start in (0, 200, 400))
    )
    await wait_until_async(lambda: server.held_count >= 5)
    await asyncio.sleep(0.3)
    assert server.held_count == 5
    server.release()
    await workers
    assert server.peak_concurrency <= 5


async def test_killed_worker_releases_its_slots_and_reservations(server, database_url):
    server.hold_after, settings = 0, build_settings(max_tokens=60_000)
    with run_worker(database_url, 24, settings) as process:
        await wait_until_async(lambda: server.held_count == 4)
        second_worker = asyncio.create_task(categorize_units(database_url, build_units(24), settings))
        await asyncio.sleep(0.3)
        assert server.received_count == 4
        process.kill()
        process.wait()
    server.release()
    assert format_states(await second_worker) == "a" * 24


async def test_dead_workers_reservation_counts_at_its_estimate(database_url):
    settings, limits = build_settings(max_tokens=1000), {"min_tokens": 100, "max_tokens": 900}
    async with connect_async(database_url) as connection:
        budget = TokenBudget(await PostgresBudgetStore.create(connection, settings, "run"))
        async with connect_async(database_url) as closing_connection:
            closing_budget = TokenBudget(await PostgresBudgetStore.create(closing_connection, settings, "run"))
            assert (await closing_budget.reserve(**limits, estimated_tokens=200)).token_count == 900
            reserve_task = asyncio.create_task(budget.reserve(**limits, estimated_tokens=300))
            assert not (await asyncio.wait([reserve_task], timeout=0.2))[0]
        assert (await reserve_task).token_count == 800


@pytest.mark.parametrize("store_name", ["memory", "postgres"])
async def test_stores_agree_on_abandoned_and_recorded_reservations(database_url, store_name):
    limits = {"min_tokens": 100, "max_tokens": 900}
    async with connect_async(database_url) as connection:
        if store_name == "memory":
            budget = TokenBudget(InMemoryBudgetStore(1000))
        else:
            budget = TokenBudget(await PostgresBudgetStore.create(connection, build_settings(max_tokens=1000), "run"))
        first_reservation = await budget.reserve(**limits, estimated_tokens=200)
        reserve_task = asyncio.create_task(budget.reserve(**limits, estimated_tokens=300))
        assert not (await asyncio.wait([reserve_task], timeout=0.2))[0]
        await budget.abandon_reservation(first_reservation)
        assert (first_reservation.token_count, (await reserve_task).token_count) == (900, 800)

        await budget.abandon_reservation(reserve_task.result())
        last_reservation = await budget.reserve(**limits, estimated_tokens=300)
        assert last_reservation.token_count == 500
        await budget.record_usage(TokenUsage(1, 400, 50), last_reservation)
        assert await budget.reserve(**limits, estimated_tokens=300) is None


async def test_busy_worker_releases_half_of_its_slots_to_a_new_worker(database_url):
    in_flight_counts = [0, 0]

    async def simulate_requests(slots, worker_index):
        while True:
            await slots.acquire()
            in_flight_counts[worker_index] += 1
            await asyncio.sleep(0.02)
            in_flight_counts[worker_index] -= 1
            slots.release()

    async with (
        connect_async(database_url) as first_connection,
        connect_async(database_url) as second_connection,
        SharedSlots(first_connection, 6) as first_slots,
        SharedSlots(second_connection, 6) as second_slots,
    ):
        tasks = [asyncio.create_task(simulate_requests(first_slots, 0)) for _ in range(6)]
        await wait_until_async(lambda: in_flight_counts == [6, 0])
        tasks += [asyncio.create_task(simulate_requests(second_slots, 1)) for _ in range(6)]
        await wait_until_async(lambda: in_flight_counts[1] == 3)
        assert in_flight_counts[0] <= 3
        for task in tasks:
            task.cancel()


async def test_concurrent_unattended_runs_share_the_daily_limit_and_other_runs_do_not(server, database_url):
    server.latency = 0.01
    settings = build_settings(concurrency=8, max_output_tokens=1000).apply_flags(dagster={"daily_max_tokens": 20_000})
    await asyncio.gather(
        *(
            categorize_units(database_url, build_units(start + 150, start), settings, run_id=f"sensor-{start}")
            for start in (0, 150, 300)
        )
    )
    assert 17_000 < count_billed_tokens(server) <= 20_000
    with connect(database_url) as connection:
        assert read_exhausted_limits(connection, "sensor-0", 20_000) == (False, True)
        assert read_exhausted_limits(connection, "sensor-0", 30_000) == (False, False)
    assert format_states(await categorize_units(database_url, build_units(530, 500), settings)) == "a" * 30
