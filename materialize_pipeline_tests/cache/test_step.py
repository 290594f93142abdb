import asyncio
import itertools
from contextlib import aclosing
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.cache import CacheError, CacheInputError, cached_batch_step, cached_step, windows
from materialize_pipeline_tests.support.cache import (
    DictionaryStore,
    make_bucket_id,
    make_document,
    record_statements,
    shift_cache_times,
)
from materialize_pipeline_tests.support.polling import wait_until_async


class GroupRecorder:
    """A batch function that records the groups it receives."""

    def __init__(self):
        self.groups = []

    async def __call__(self, group):
        self.groups.append(group)
        await asyncio.sleep(0)
        for item in group:
            yield item, [make_document(item)]


def make_step(cache, items, compute_documents, **options):
    return cached_step(cache, "step", {}, items, compute_documents, key=str, **options)


def make_batch_step(cache, items, compute_documents, **options):
    return cached_batch_step(cache, "step", {}, items, compute_documents, **{"key": str, "group_size": 3} | options)


async def collect_results(results):
    async with asyncio.timeout(30):
        rows = [(result.item, result.documents, result.cached) async for result in results]
    return sorted(rows, key=lambda row: row[0])


async def iter_async(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


async def test_only_misses_are_computed_and_none_is_not_cached(cache):
    computed_items = []

    async def compute_documents(item):
        computed_items.append(item)
        return [None, [], [make_document(item, "first"), make_document(item)]][item]

    assert await collect_results(make_step(cache, range(3), compute_documents)) == [
        (0, None, False),
        (1, [], False),
        (2, [make_document(2)], False),
    ]
    assert await collect_results(make_step(cache, range(3), compute_documents)) == [
        (0, None, False),
        (1, [], True),
        (2, [make_document(2)], True),
    ]
    assert computed_items == [0, 1, 2, 0]


@pytest.mark.parametrize("concurrency", [1, 8, 1000])
@pytest.mark.parametrize("make_iterator", [iter, iter_async])
async def test_the_lookup_count_does_not_depend_on_concurrency(cache, monkeypatch, concurrency, make_iterator):
    monkeypatch.setattr(windows, "FLUSH_TIMEOUT_SECONDS", 60)
    await cache.put_documents_many({make_bucket_id(item): [make_document(item)] for item in range(1024)})
    with record_statements() as statements:
        results = await collect_results(make_step(cache, make_iterator(range(1024)), None, concurrency=concurrency))
    assert results == [(item, [make_document(item)], True) for item in range(1024)]
    assert len(statements) == 4


async def test_groups_fill_across_windows_in_input_order(cache):
    await cache.put_documents_many({make_bucket_id(item): [] for item in (1, 4, 5)})
    await collect_results(make_batch_step(cache, range(10), recorder := GroupRecorder(), window=2))
    assert recorder.groups == [[0, 2, 3], [6, 7, 8], [9]]


async def test_max_weight_bounds_groups_and_an_overweight_item_forms_its_own_group(cache):
    await collect_results(
        make_batch_step(cache, [4, 6, 1, 50, 2, 3], recorder := GroupRecorder(), weight=float, max_weight=10)
    )
    assert recorder.groups == [[4, 6], [1], [50], [2, 3]]


async def test_the_results_of_concurrent_groups_share_a_commit(cache):
    with record_statements() as statements:
        await collect_results(make_batch_step(cache, range(48), GroupRecorder(), group_size=6, concurrency=8))
    assert len(statements) == 2


async def test_a_result_is_committed_before_it_is_yielded_and_before_its_worker_continues(cache, run_sql):
    bucket_counts_at_start = []

    async def compute_documents(group):
        bucket_counts_at_start.append(run_sql("SELECT count(*) FROM buckets")[0][0])
        for item in group:
            yield item, []

    async for result in make_batch_step(cache, range(9), compute_documents, concurrency=1):
        assert run_sql(f"SELECT 1 FROM buckets WHERE bucket = '{make_bucket_id(result.item)}'")
    assert bucket_counts_at_start == [0, 3, 6]


async def test_a_result_is_yielded_before_its_group_finishes(cache):
    result_received = asyncio.Event()

    async def compute_documents(group):
        yield group[1], []
        await result_received.wait()

    async with asyncio.timeout(30), aclosing(make_batch_step(cache, range(2), compute_documents)) as results:
        assert (await anext(results)).item == 1
        result_received.set()
        omitted_result = await anext(results)
    assert (omitted_result.item, omitted_result.documents) == (0, None)


async def test_a_slow_item_does_not_block_later_windows(cache):
    last_item_computed = asyncio.Event()

    async def compute_documents(item):
        if item == 0:
            await last_item_computed.wait()
        if item == 99:
            last_item_computed.set()
        return []

    assert len(await collect_results(make_step(cache, range(100), compute_documents, concurrency=2, window=4))) == 100


async def test_prefetching_is_bounded_when_the_consumer_pauses(cache):
    items = itertools.count()
    async with aclosing(make_batch_step(cache, items, GroupRecorder(), concurrency=2, window=10)) as results:
        await anext(results)
        await asyncio.sleep(0.2)
    assert 10 < next(items) <= 2 * 2 * 3 + 2 * 10 + 1


async def test_a_slow_stream_does_not_wait_for_a_full_window(cache, monkeypatch):
    monkeypatch.setattr(windows, "FLUSH_TIMEOUT_SECONDS", 0.01)

    async def iter_stalled_items():
        yield 0
        await asyncio.Event().wait()

    async with (
        asyncio.timeout(30),
        aclosing(make_batch_step(cache, iter_stalled_items(), GroupRecorder(), group_size=1)) as results,
    ):
        assert (await anext(results)).item == 0
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_expired_and_rejected_hits_are_recomputed(cache, url):
    await cache.put_documents(make_bucket_id(0), [make_document(0)])
    shift_cache_times(url, days=2)
    await cache.put_documents_many(
        {make_bucket_id(1): [make_document(1, "stale")], make_bucket_id(2): [make_document(2)]}
    )
    options = {"max_age": timedelta(days=1), "accept": lambda documents: documents[0].payload is None}
    assert await collect_results(make_batch_step(cache, range(3), GroupRecorder(), **options)) == [
        (item, [make_document(item)], item == 2) for item in range(3)
    ]
    assert await cache.get_documents(make_bucket_id(1)) == [make_document(1)]


async def test_a_key_that_is_committed_during_a_lookup_is_not_computed_twice():
    class SlowLookupStore(DictionaryStore):
        async def get_documents_many(self, buckets, max_age=None):
            results = await super().get_documents_many(buckets)
            await asyncio.sleep(0.02)
            return results

    results = await collect_results(
        make_batch_step(SlowLookupStore(), [1, 1, 1], recorder := GroupRecorder(), window=1, group_size=1)
    )
    assert (len(results), recorder.groups) == (3, [[1]])


async def test_an_error_stops_new_groups_and_is_raised_after_the_completed_results(cache):
    started_groups, yielded_items = [], []

    async def compute_documents(group):
        started_groups.append(group)
        await asyncio.sleep(0.01 if 0 in group else 0.1)
        yield group[0], []
        if 0 in group:
            raise KeyError("injected failure")
        yield group[1], []

    with pytest.raises(KeyError, match="injected failure"):
        async for result in make_batch_step(cache, range(100), compute_documents, group_size=2, concurrency=2):
            yielded_items.append(result.item)
    assert started_groups == [[0, 1], [2, 3]]
    assert sorted(yielded_items) == [0, 2, 3]
    assert await cache.get_documents_many([make_bucket_id(item) for item in range(4)]) == [[], None, [], []]


async def test_an_unserializable_result_does_not_prevent_other_commits(cache):
    async def compute_documents(group):
        for item in group:
            yield item, [make_document(item, object() if item == 1 else None)]

    with pytest.raises(CacheInputError):
        await collect_results(make_batch_step(cache, range(3), compute_documents))
    assert await cache.get_documents_many([make_bucket_id(item) for item in range(3)]) == [
        [make_document(0)],
        None,
        [make_document(2)],
    ]


async def test_cancelling_stops_the_groups_and_commits_the_yielded_results(cache):
    async def compute_documents(group):
        yield group[0], []
        consumer_task.cancel()
        await asyncio.Event().wait()

    consumer_task = asyncio.create_task(collect_results(make_batch_step(cache, range(3), compute_documents)))
    await wait_until_async(consumer_task.done)
    assert consumer_task.cancelled()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert await cache.get_documents_many([make_bucket_id(0), make_bucket_id(1)]) == [[], None]


async def test_input_errors_and_compute_contract_violations_are_raised():
    async def iter_failing_input():
        yield 1
        raise OSError("input")

    async def yield_foreign_item(group):
        yield "foreign", []

    async def raise_cancelled_error(item):
        raise asyncio.CancelledError

    with pytest.raises(OSError, match="input"):
        await collect_results(make_batch_step(DictionaryStore(), iter_failing_input(), GroupRecorder()))
    with pytest.raises(CacheError, match="not in its group"):
        await collect_results(make_batch_step(DictionaryStore(), [1], yield_foreign_item))
    with pytest.raises(CacheError, match="cancelled"):
        await collect_results(make_step(DictionaryStore(), [1], raise_cancelled_error))


@pytest.mark.parametrize("options", [{"concurrency": 0}, {"window": 0}, {"group_size": 0}, {"weight": len}])
def test_invalid_bounds_are_rejected_before_iteration(options):
    with pytest.raises(CacheInputError):
        make_batch_step(DictionaryStore(), [], GroupRecorder(), **options)


@given(
    items=st.lists(st.integers(0, 12), max_size=60),
    cached_items=st.sets(st.integers(0, 12)),
    bounds=st.fixed_dictionaries({name: st.integers(1, 4) for name in ("window", "concurrency", "group_size")}),
    make_iterator=st.sampled_from([iter, iter_async]),
)
def test_each_item_has_one_result_and_each_miss_is_computed_once(items, cached_items, bounds, make_iterator):
    store, groups, running_groups = DictionaryStore(), [], set()
    store.documents = {make_bucket_id(item): [make_document(item)] for item in cached_items}

    async def compute_documents(group):
        groups.append(group)
        running_groups.add(group[0])
        assert len(running_groups) <= bounds["concurrency"] and len(group) <= bounds["group_size"]
        for item in reversed(group):
            for _ in range(item % 4):
                await asyncio.sleep(0)
            yield item, [make_document(item)]
        running_groups.remove(group[0])

    results = asyncio.run(collect_results(make_batch_step(store, make_iterator(items), compute_documents, **bounds)))
    assert [result[:2] for result in results] == [(item, [make_document(item)]) for item in sorted(items)]
    assert [item for group in groups for item in group] == [
        item for item in dict.fromkeys(items) if item not in cached_items
    ]


async def test_infinite_duplicates_of_a_key_in_an_open_group_do_not_deadlock():
    async with (
        asyncio.timeout(30),
        aclosing(make_batch_step(DictionaryStore(), itertools.repeat(1), GroupRecorder())) as results,
    ):
        assert (await anext(results)).documents == [make_document(1)]
