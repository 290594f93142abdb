import asyncio
from datetime import timedelta

import psycopg

from materialize_pipeline.cache import PostgresCache, Removed, Source
from materialize_pipeline.cache.postgres import deletes
from materialize_pipeline.cache.postgres.locks import WRITE_LOCK_KEY
from materialize_pipeline_tests.support.cache import make_bucket_id, make_document, shift_cache_times
from materialize_pipeline_tests.support.polling import wait_until_async


async def test_deleting_a_source_deletes_every_bucket_that_contains_it_or_its_documents(cache):
    await cache.put_sources(make_bucket_id("stream", "fetch"), [Source(id="a", payload=1), Source(id="b", payload=2)])
    mixed_documents, unrelated_documents = (
        [make_document(1, source_id="a"), make_document(2, source_id="b")],
        [make_document(2, source_id="b")],
    )
    await cache.put_documents_many(
        {make_bucket_id("mixed"): mixed_documents, make_bucket_id("other"): unrelated_documents}
    )

    assert await cache.delete_by_source("a", dry_run=True) == Removed({"fetch": 1, "step": 1})
    assert await cache.delete_by_source("a", "unknown") == Removed({"fetch": 1, "step": 1}, entities=3)

    assert await cache.get_sources(make_bucket_id("stream", "fetch")) is None
    assert await cache.get_documents_many([make_bucket_id("mixed"), make_bucket_id("other")]) == [
        None,
        unrelated_documents,
    ]


async def test_orphan_entities_are_deleted_with_their_source_or_by_gc(cache, run_sql):
    await cache.put_documents_many(
        {make_bucket_id(index): [make_document(index, source_id=str(index))] for index in range(3)}
    )
    run_sql(f"DELETE FROM buckets WHERE bucket <> '{make_bucket_id(0)}'")
    assert await cache.delete_by_source("1") == Removed({}, entities=1)
    assert await cache.gc() == Removed({}, entities=1)
    assert await cache.get_documents(make_bucket_id(0)) == [make_document(0, source_id="0")]


async def test_clearing_a_step_keeps_other_steps_and_shared_entities(cache, monkeypatch):
    monkeypatch.setattr(deletes, "MAX_STATEMENT_ROWS", 2)
    await cache.put_documents_many(
        {make_bucket_id(index, "a"): [make_document(index)] for index in range(5)}
        | {make_bucket_id(0, "a:b"): [make_document(0)]}
    )
    assert await cache.clear("a") == Removed({"a": 5}, entities=4)
    assert await cache.get_documents_many([make_bucket_id(0, "a"), make_bucket_id(0, "a:b")]) == [
        None,
        [make_document(0)],
    ]
    assert await cache.clear_all() == Removed({"a:b": 1}, entities=1)


async def test_gc_deletes_only_buckets_that_were_neither_read_nor_written(cache, url):
    documents_by_key = {
        "read": [make_document("shared")],
        "read empty": [],
        "rewritten": [make_document(1)],
        "old": [make_document("shared"), make_document(2)],
        "old empty": [],
    }
    await cache.put_documents_many({make_bucket_id(key): documents for key, documents in documents_by_key.items()})
    shift_cache_times(url, days=10)
    await cache.get_documents_many([make_bucket_id("read"), make_bucket_id("read empty")])
    await cache.put_documents(make_bucket_id("rewritten"), [make_document(1)])

    assert await cache.gc() == Removed({})
    assert await cache.gc(timedelta(days=11)) == Removed({})
    assert await cache.gc(timedelta(days=9), step="another") == Removed({})
    assert await cache.gc(timedelta(days=9)) == Removed({"step": 2}, entities=1)

    assert await cache.get_documents_many([make_bucket_id(key) for key in documents_by_key]) == [
        [make_document("shared")],
        [],
        [make_document(1)],
        None,
        None,
    ]


async def test_gc_keeps_a_bucket_that_is_rewritten_while_it_waits_for_the_lock(cache, url, run_sql):
    await cache.put_documents(make_bucket_id(1), [make_document(1)])
    shift_cache_times(url, days=10)
    with psycopg.connect(url) as writer:
        writer.execute(t"SELECT pg_advisory_xact_lock_shared({WRITE_LOCK_KEY})")
        gc_task = asyncio.create_task(cache.gc(timedelta(days=9)))
        await wait_until_async(lambda: run_sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        writer.execute("UPDATE materialize_cache.buckets SET written_at = now()")
    assert await gc_task == Removed({})


async def test_stats_count_each_step_and_kind(url):
    async with PostgresCache(url) as cache:
        await cache.put_documents_many(
            {
                make_bucket_id(1): [make_document(1), make_document(2)],
                make_bucket_id(2): [make_document(1)],
                make_bucket_id(3): [],
            }
        )
        await cache.put_sources(make_bucket_id(1, "fetch"), [Source(id="s", payload=1)])
        stats = await cache.stats()
    rows = [(row.step, row.kind, row.buckets, row.empty_buckets, row.entities) for row in stats.steps]
    assert rows == [("fetch", "source", 1, 0, 1), ("step", "document", 3, 1, 3)]
    assert stats.entities == 3
    assert stats.disk_bytes > 0
