import asyncio
import math

import pytest

from materialize_pipeline.cache import CacheClosedError, CacheError, CacheInputError, PostgresCache, Source
from materialize_pipeline.cache.errors import CacheDiskFullError
from materialize_pipeline.cache.postgres import codec, store, writes
from materialize_pipeline_tests.support.cache import (
    lock_buckets_table,
    make_bucket_id,
    make_document,
    record_statements,
)
from materialize_pipeline_tests.support.polling import wait_until_async


async def test_a_write_never_changes_what_another_bucket_returns(cache):
    documents_a, documents_b = (
        [make_document("same", "from A", vector=[1.0])],
        [make_document("same", "from B", source_id="other")],
    )
    await cache.put_documents(make_bucket_id(1, "a"), documents_a)
    await cache.put_documents(make_bucket_id(1, "b"), documents_b)
    assert await cache.get_documents_many([make_bucket_id(1, "a"), make_bucket_id(1, "b")]) == [
        documents_a,
        documents_b,
    ]


async def test_a_shared_entity_is_deleted_with_its_last_reference(cache):
    await cache.put_documents_many(
        {make_bucket_id(1): [make_document("shared")], make_bucket_id(2): [make_document("shared")]}
    )
    assert (await cache.stats()).entities == 1
    assert await cache.buckets_with_document("shared") == sorted([make_bucket_id(1), make_bucket_id(2)])
    assert await cache.buckets_with_source("shared") == []

    await cache.put_documents(make_bucket_id(1), [])
    assert await cache.get_documents(make_bucket_id(2)) == [make_document("shared")]
    await cache.put_documents(make_bucket_id(2), [])
    assert (await cache.stats()).entities == 0


async def test_a_write_replaces_the_bucket_and_the_last_occurrence_of_an_id_wins(cache):
    await cache.put_documents(make_bucket_id(1), [make_document("old")])
    await cache.put_documents(
        make_bucket_id(1), iter([make_document("a", 1), make_document("b"), make_document("a", 2)])
    )
    assert await cache.get_documents(make_bucket_id(1)) == [make_document("b"), make_document("a", 2)]


async def test_any_text_and_number_round_trips_exactly(cache):
    text = "nul \0 lone \ud800 split pair \ud83d\ude00 whole 😀 \\u0000 '\"{},%s"
    payload = {"z": text, text: [10**30, 0.1, 1.0, -0.0, math.inf, True, None], "a": {}}
    documents = [
        make_document(text * 500, payload, text, vector=(0.1, 1e-300)),
        make_document("", vector=[]),
        make_document("none", source_id=None),
    ]
    sources = [Source(id=text, payload=payload, etag=text)]
    bucket = make_bucket_id(text, "étape '{\\\",%s}")
    await cache.put_documents(bucket, documents)
    await cache.put_sources(bucket, sources)
    assert ascii(await cache.get_documents(bucket)) == ascii(documents)
    assert ascii(await cache.get_sources(bucket)) == ascii(sources)
    assert (await cache.delete_by_source(text)).buckets == 2


async def test_concurrent_writes_are_one_statement_and_the_last_write_wins(cache):
    with record_statements() as statements:
        await asyncio.gather(
            *(cache.put_documents(make_bucket_id(index % 50), [make_document(index)]) for index in range(100)),
            cache.put_sources(make_bucket_id(0), [Source(id="s", payload=0)]),
        )
    assert len(statements) == 1
    assert await cache.get_documents_many([make_bucket_id(index) for index in range(50)]) == [
        [make_document(index)] for index in range(50, 100)
    ]


@pytest.mark.parametrize("document_count", [12_000, pytest.param(100_000, marks=pytest.mark.slow)])
async def test_a_large_bucket_is_written_by_bounded_statements_in_one_transaction(cache, run_sql, document_count):
    documents = [make_document(index, index) for index in range(document_count)]
    with record_statements() as statements:
        await cache.put_documents(make_bucket_id(1), documents)
    assert len(statements) == document_count // writes.MAX_STATEMENT_ROWS + 1
    assert len(run_sql("SELECT xmin::text FROM entities UNION SELECT xmin::text FROM buckets")) == 1
    assert await cache.get_documents(make_bucket_id(1)) == documents
    assert (await cache.delete_by_source("source")).entities == document_count


async def test_large_payloads_split_a_write_by_bytes(cache):
    with record_statements() as statements:
        await cache.put_documents(make_bucket_id(1), [make_document(index, "x" * 3_000_000) for index in range(5)])
    assert [len(statement.parameters["entities"].obj) for statement in statements] == [2, 2, 1]


async def test_a_full_disk_is_classified_by_sqlstate(cache, run_sql):
    run_sql("""CREATE FUNCTION raise_disk_full() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN RAISE 'localized message' USING ERRCODE = 'disk_full'; END $$""")
    run_sql("CREATE TRIGGER raise_disk_full BEFORE INSERT ON buckets EXECUTE FUNCTION raise_disk_full()")
    with pytest.raises(CacheDiskFullError, match="localized message"):
        await cache.put_documents(make_bucket_id(1), [make_document(1)])


async def test_a_partially_failed_write_is_rolled_back(cache, run_sql, monkeypatch):
    monkeypatch.setattr(writes, "MAX_STATEMENT_ROWS", 2)
    await cache.put_documents(make_bucket_id(1), [make_document("old")])
    run_sql("ALTER TABLE buckets ADD CHECK (size < 5)")
    with pytest.raises(CacheError):
        await cache.put_documents(make_bucket_id(1), [make_document(index) for index in range(5)])
    assert await cache.get_documents(make_bucket_id(1)) == [make_document("old")]
    assert (await cache.stats()).entities == 1


@pytest.mark.parametrize(
    "invalid_documents",
    [
        [make_document(1, {1, 2})],
        [make_document(1, vector=["x"])],
        [make_document(1, source_id=7)],
        [Source(id="s", payload=1)],
        [make_document(1, "x" * 100)],
        [make_document(index) for index in range(4)],
    ],
)
async def test_an_invalid_or_oversized_write_fails_only_its_caller(cache, monkeypatch, invalid_documents):
    monkeypatch.setattr(codec, "MAX_ENTITY_BYTES", 100)
    monkeypatch.setattr(codec, "MAX_BUCKET_ENTITIES", 3)
    error, _ = await asyncio.gather(
        cache.put_documents(make_bucket_id(1), invalid_documents),
        cache.put_documents(make_bucket_id(2), [make_document(2)]),
        return_exceptions=True,
    )
    assert isinstance(error, CacheInputError)
    assert await cache.get_documents_many([make_bucket_id(1), make_bucket_id(2)]) == [None, [make_document(2)]]


async def test_closing_commits_the_writes_of_cancelled_callers(url):
    async with PostgresCache(url) as cache:
        write_task = asyncio.create_task(cache.put_documents(make_bucket_id(1), [make_document(1)]))
        await asyncio.sleep(0)
        write_task.cancel()
    async with cache:
        assert await cache.get_documents(make_bucket_id(1)) == [make_document(1)]


async def test_a_write_is_committed_after_every_task_is_cancelled(cache, url):
    with lock_buckets_table(url) as is_blocked:
        write_task = asyncio.create_task(cache.put_documents(make_bucket_id(1), [make_document(1)]))
        await wait_until_async(is_blocked)
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    await cache.close()
    async with cache:
        assert write_task.cancelled()
        assert await cache.get_documents(make_bucket_id(1)) == [make_document(1)]


async def test_closing_fails_a_blocked_write_after_the_close_timeout(url, monkeypatch):
    monkeypatch.setattr(store, "CLOSE_TIMEOUT_SECONDS", 0.01)
    async with PostgresCache(url) as cache:
        with lock_buckets_table(url) as is_blocked:
            write_task = asyncio.create_task(cache.put_documents(make_bucket_id(1), [make_document(1)]))
            await wait_until_async(is_blocked)
            await cache.close()
            with pytest.raises(CacheClosedError):
                await write_task
