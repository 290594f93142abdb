import asyncio
from datetime import timedelta

import psycopg
import pytest

from materialize_pipeline.cache import CacheClosedError, CacheError, CacheInputError, PostgresCache, Source
from materialize_pipeline_tests.support.cache import (
    lock_buckets_table,
    make_bucket_id,
    make_document,
    record_statements,
    shift_cache_times,
)
from materialize_pipeline_tests.support.polling import wait_until_async


def get_requested_buckets(statements):
    return [statement.parameters["buckets"].splitlines() for statement in statements]


async def test_concurrent_document_reads_are_one_statement(cache):
    await cache.put_documents_many(
        {make_bucket_id(index): [make_document(index)] for index in range(100)} | {make_bucket_id(100): []}
    )
    with record_statements() as statements:
        results = await asyncio.gather(*(cache.get_documents(make_bucket_id(index)) for index in range(102)))
    assert results == [*([make_document(index)] for index in range(100)), [], None]
    assert len(statements) == 1


async def test_concurrent_source_reads_are_one_statement(cache):
    await cache.put_sources_many({make_bucket_id(index): [Source(id="s", payload=index)] for index in range(8)})
    with record_statements() as statements:
        results = await asyncio.gather(*(cache.get_sources(make_bucket_id(index)) for index in range(8)))
    assert [source.payload for [source] in results] == list(range(8))
    assert len(statements) == 1


@pytest.mark.parametrize(("bucket_count", "expected_sizes"), [(0, []), (10, [10]), (11, [10, 1]), (30, [10, 10, 10])])
async def test_reads_are_split_only_at_batch_size(url, bucket_count, expected_sizes):
    buckets = [make_bucket_id(index) for index in range(bucket_count)] * 2
    async with PostgresCache(url, batch_size=10) as cache:
        with record_statements() as bulk_statements:
            await cache.get_documents_many(buckets)
        with record_statements() as coalesced_statements:
            await asyncio.gather(*map(cache.get_documents, buckets))
    assert list(map(len, get_requested_buckets(bulk_statements))) == expected_sizes
    assert list(map(len, get_requested_buckets(coalesced_statements))) == expected_sizes


async def test_a_request_larger_than_the_socket_buffer_is_sent_completely(url):
    buckets = [f"{index:0300}" for index in range(5_000)]
    async with PostgresCache(url, batch_size=len(buckets)) as cache:
        await cache.put_documents(buckets[-1], [make_document(1)])
        assert await cache.get_documents_many(buckets) == [None] * 4_999 + [[make_document(1)]]


async def test_duplicates_share_a_lookup_but_not_a_payload(cache):
    await cache.put_documents(make_bucket_id(1), [make_document(1, {"a": 1})])
    with record_statements() as statements:
        first_result, second_result = await asyncio.gather(
            cache.get_documents(make_bucket_id(1)), cache.get_documents(make_bucket_id(1))
        )
    first_result[0].payload["a"] = 2
    assert second_result == [make_document(1, {"a": 1})]
    assert get_requested_buckets(statements) == [[make_bucket_id(1)]]


async def test_a_window_collects_late_callers_and_ends_when_the_batch_is_full(url):
    async def read_after_delay(cache, index):
        await asyncio.sleep(index / 100)
        return await cache.get_documents(make_bucket_id(index))

    async with PostgresCache(url, window=timedelta(hours=1), batch_size=3) as cache, asyncio.timeout(30):
        with record_statements() as statements:
            await asyncio.gather(*(read_after_delay(cache, index) for index in range(3)))
    assert len(statements) == 1
    async with PostgresCache(url, window=timedelta(milliseconds=5)) as cache:
        assert await read_after_delay(cache, 0) is None


async def test_reads_see_the_writes_and_deletions_of_another_client(cache, url):
    async with PostgresCache(url) as other_cache:
        assert await cache.get_documents(make_bucket_id(1)) is None
        await other_cache.put_documents(make_bucket_id(1), [make_document(1)])
        assert await cache.get_documents(make_bucket_id(1)) == [make_document(1)]
        await other_cache.put_documents(make_bucket_id(1), [])
        assert await cache.get_documents(make_bucket_id(1)) == []
        await other_cache.delete_buckets([make_bucket_id(1)])
        assert await cache.get_documents(make_bucket_id(1)) is None


async def test_reads_submitted_during_a_statement_form_the_next_batch(cache, url):
    with record_statements() as statements:
        with lock_buckets_table(url) as is_blocked:
            read_tasks = [asyncio.create_task(cache.get_documents(make_bucket_id(0)))]
            await wait_until_async(is_blocked)
            for index in range(3):
                read_tasks.append(asyncio.create_task(cache.get_documents(make_bucket_id(index))))
                await asyncio.sleep(0.005)
        await asyncio.gather(*read_tasks)
    assert get_requested_buckets(statements) == [
        [make_bucket_id(0)],
        [make_bucket_id(0), make_bucket_id(1), make_bucket_id(2)],
    ]


async def test_cancelling_one_caller_does_not_affect_the_others(cache, url):
    await cache.put_documents(make_bucket_id(1), [make_document(1)])
    with lock_buckets_table(url) as is_blocked:
        first_task, *other_tasks = [
            asyncio.create_task(cache.get_documents(make_bucket_id(index))) for index in (1, 1, 2)
        ]
        await wait_until_async(is_blocked)
        first_task.cancel()
        await asyncio.wait([first_task])
    assert first_task.cancelled()
    assert await asyncio.gather(*other_tasks) == [[make_document(1)], None]


async def test_a_cancelled_bulk_read_leaves_the_cache_usable(cache, url):
    with lock_buckets_table(url) as is_blocked:
        read_task = asyncio.create_task(cache.get_documents_many([make_bucket_id(1)]))
        await wait_until_async(is_blocked)
        read_task.cancel()
        await asyncio.wait([read_task])
    assert await cache.get_documents(make_bucket_id(1)) is None


async def test_a_failed_statement_raises_in_every_caller_and_the_next_read_succeeds(cache, run_sql):
    run_sql("ALTER TABLE buckets RENAME TO renamed")
    errors = await asyncio.gather(
        *(cache.get_documents(make_bucket_id(index)) for index in (1, 1, 2)), return_exceptions=True
    )
    assert [type(error) for error in errors] == [CacheError] * 3
    run_sql("ALTER TABLE renamed RENAME TO buckets")
    assert await cache.get_documents(make_bucket_id(1)) is None


async def test_an_invalid_bucket_fails_only_its_caller(cache):
    invalid_result, valid_result = await asyncio.gather(
        cache.get_documents("\n"), cache.get_documents(make_bucket_id(1)), return_exceptions=True
    )
    assert isinstance(invalid_result, CacheInputError)
    assert valid_result is None
    with pytest.raises(CacheInputError, match="list of buckets"):
        await cache.get_documents_many(make_bucket_id(1))


async def test_closing_fails_all_pending_reads_and_the_cache_can_be_reopened(cache, url):
    await cache.put_documents(make_bucket_id(1), [make_document(1)])
    with lock_buckets_table(url) as is_blocked:
        read_tasks = [asyncio.create_task(cache.get_documents_many([make_bucket_id(1)]))]
        await wait_until_async(is_blocked)
        read_tasks += [
            asyncio.create_task(get_entities(make_bucket_id(1)))
            for get_entities in (cache.get_documents, cache.get_sources)
        ]
        await asyncio.sleep(0.01)
        read_tasks.append(asyncio.create_task(cache.get_documents(make_bucket_id(2))))
        await asyncio.sleep(0)
        async with asyncio.timeout(30):
            await cache.close()
            errors = await asyncio.gather(*read_tasks, return_exceptions=True)
    assert [type(error) for error in errors] == [CacheClosedError] * 4
    assert asyncio.all_tasks() == {asyncio.current_task()}
    with pytest.raises(CacheClosedError):
        await cache.get_documents(make_bucket_id(1))
    async with cache:
        assert await cache.get_documents(make_bucket_id(1)) == [make_document(1)]


async def test_hits_touch_each_entity_once_per_touch_granularity(cache, run_sql, url):
    documents_by_bucket = {
        make_bucket_id(1): [make_document("shared"), make_document(1)],
        make_bucket_id(2): [make_document("shared")],
        make_bucket_id(3): [],
        make_bucket_id(4): [make_document("unread")],
    }
    await cache.put_documents_many(documents_by_bucket)
    shift_cache_times(url, days=1)
    run_sql("CREATE TABLE touches (name text, touched_at timestamptz)")
    run_sql("""CREATE FUNCTION log_touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               INSERT INTO materialize_cache.touches VALUES (TG_TABLE_NAME, NEW.last_accessed); RETURN NEW; END $$""")
    for table in ("entities", "buckets"):
        run_sql(f"CREATE TRIGGER log_touch AFTER UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION log_touch()")

    for _ in range(2):
        await cache.get_documents_many([make_bucket_id(1), make_bucket_id(2), make_bucket_id(3)])

    touch_counts = run_sql(
        "SELECT name, count(*) FROM touches WHERE touched_at > now() - interval '1 hour' GROUP BY 1 ORDER BY 1"
    )
    assert touch_counts == [("buckets", 1), ("entities", 2)]


async def test_zero_granularity_touches_on_every_hit(url, run_sql):
    async with PostgresCache(url, touch_granularity=timedelta(0)) as cache:
        await cache.put_documents(make_bucket_id(1), [make_document(1)])
        access_times = run_sql("SELECT last_accessed FROM entities")
        for _ in range(2):
            await cache.get_documents(make_bucket_id(1))
            access_times += run_sql("SELECT last_accessed FROM entities")
    assert access_times[0] < access_times[1] < access_times[2]


async def test_a_read_does_not_wait_for_rows_that_are_being_deleted(cache, url):
    await cache.put_documents_many({make_bucket_id(1): [make_document(1)], make_bucket_id(2): []})
    shift_cache_times(url, days=1)
    with psycopg.connect(url) as deleter:
        deleter.execute("DELETE FROM materialize_cache.buckets; DELETE FROM materialize_cache.entities")
        async with asyncio.timeout(30):
            assert await cache.get_documents_many([make_bucket_id(1), make_bucket_id(2)]) == [[make_document(1)], []]


async def test_a_bucket_with_a_missing_entity_is_a_miss_until_it_is_rewritten(cache, run_sql):
    await cache.put_documents(make_bucket_id(1), [make_document(1)])
    run_sql("DELETE FROM entities")
    assert await cache.get_documents(make_bucket_id(1)) is None
    await cache.put_documents(make_bucket_id(1), [make_document(1)])
    assert await cache.get_documents(make_bucket_id(1)) == [make_document(1)]


async def test_max_age_is_measured_from_the_last_write_not_the_last_read(cache, url):
    await cache.put_documents_many({make_bucket_id(1): [make_document(1)], make_bucket_id(2): [make_document(2)]})
    shift_cache_times(url, days=3)
    await cache.get_documents(make_bucket_id(1))
    await cache.put_documents(make_bucket_id(2), [make_document(2)])
    assert await cache.get_documents_many([make_bucket_id(1), make_bucket_id(2)], max_age=timedelta(days=2)) == [
        None,
        [make_document(2)],
    ]
    with pytest.raises(CacheInputError, match="timedelta"):
        await cache.get_documents_many([make_bucket_id(1)], max_age=60)


async def test_headers_are_one_statement_that_reads_no_payloads(cache, run_sql, url):
    await cache.put_documents(make_bucket_id(1), [make_document(1), make_document(2)])
    shift_cache_times(url, days=3)
    run_sql("DROP TABLE entities")
    with record_statements() as statements:
        hit, miss = await cache.get_document_headers([make_bucket_id(1), make_bucket_id(2)])
    assert (hit.size, hit.age.days, miss, len(statements)) == (2, 3, None, 1)
