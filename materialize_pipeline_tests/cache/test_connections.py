import asyncio
import re
import subprocess
import sys
import traceback
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

from materialize_pipeline.cache import CacheError, PostgresCache
from materialize_pipeline.cache.postgres import schema, tables
from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline_tests.support.cache import (
    lock_buckets_table,
    make_bucket_id,
    make_document,
    record_statements,
)
from materialize_pipeline_tests.support.polling import wait_until_async

SELECT_INDEXES = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'materialize_cache' ORDER BY indexname"
COUNT_CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND application_name = 'materialize_cache'"""
SECONDARY_INDEXES = "buckets_by_member, buckets_by_step, entities_by_id, entities_by_source"


async def open_and_close_cache(url):
    async with PostgresCache(url):
        pass


async def test_opening_an_installed_cache_is_one_statement(cache, url):
    with record_statements() as statements:
        await open_and_close_cache(url)
    assert len(statements) == 1


async def test_using_an_installed_cache_does_not_import_sqlalchemy(cache, url):
    code = f"""
import asyncio, sys
from materialize_pipeline.cache import PostgresCache
async def main():
    async with PostgresCache({url!r}) as cache:
        await cache.put_documents("a:b", [])
        print(await cache.get_documents("a:b"), "sqlalchemy" in sys.modules)
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] False\n"


def test_opening_checks_every_schema_object():
    assert sorted(name for name, _ in tables.iter_ddl_statements()) == schema.OBJECT_NAMES


async def test_concurrent_opens_install_the_schema_once(url):
    with record_statements() as statements:
        await asyncio.gather(*(open_and_close_cache(url) for _ in range(8)))
    assert sum("CREATE" in statement.text for statement in statements) == len(schema.OBJECT_NAMES) + 1


async def test_missing_indexes_are_created_while_the_cache_is_in_use(cache, url, run_sql):
    expected_indexes = run_sql(SELECT_INDEXES)
    run_sql(f"DROP INDEX {SECONDARY_INDEXES}")
    open_task, write_count = asyncio.create_task(open_and_close_cache(url)), 0
    while not open_task.done():
        await cache.put_documents(make_bucket_id(write_count), [make_document(write_count)])
        assert await cache.get_documents(make_bucket_id(write_count)) == [make_document(write_count)]
        write_count += 1
    await open_task
    assert run_sql(SELECT_INDEXES) == expected_indexes


async def test_documented_index_statements_match_the_installed_indexes(cache, run_sql):
    expected_indexes = run_sql(SELECT_INDEXES)
    run_sql(f"DROP INDEX {SECONDARY_INDEXES}")
    manual = (Path(__file__).parents[2] / "docs" / "cache.md").read_text()
    for statement in re.findall(r"^CREATE INDEX CONCURRENTLY[^;]+", manual, re.MULTILINE):
        run_sql(statement)
    assert run_sql(SELECT_INDEXES) == expected_indexes


async def test_a_newer_schema_is_rejected_and_not_modified(cache, url, run_sql):
    run_sql(f"COMMENT ON SCHEMA materialize_cache IS '{schema.SCHEMA_VERSION + 1}'; DROP INDEX entities_by_id")
    expected_indexes = run_sql(SELECT_INDEXES)
    with pytest.raises(CacheError, match="Upgrade"):
        await open_and_close_cache(url)
    assert run_sql(SELECT_INDEXES) == expected_indexes


@pytest.mark.parametrize("url_template", ["postgres:/me:{}@invalid", "postgresql://me:{}@/db?host={}"])
async def test_an_invalid_url_is_reported_without_its_password(url_template, tmp_path):
    password = "hunter" + "2"
    with pytest.raises(CacheError, match="URL") as error_info:
        await open_and_close_cache(url_template.format(password, tmp_path))
    assert password not in "".join(traceback.format_exception(error_info.value))


async def test_a_busy_cache_has_two_connections_and_its_writes_are_durable(cache, run_sql):
    await asyncio.gather(
        *(call for index in range(50) for call in (cache.get_sources("a"), cache.put_sources(str(index), [])))
    )
    run_sql("ALTER TABLE buckets ADD CHECK (current_setting('synchronous_commit') = 'on')")
    await cache.put_documents(make_bucket_id(1), [make_document(1)])
    await wait_until_async(lambda: run_sql(COUNT_CONNECTIONS) == [(2,)])


@pytest.mark.parametrize("is_analyzed", [False, True])
async def test_plans_prepared_on_small_tables_do_not_scan_large_tables(url, run_sql, is_analyzed):
    async def run_every_statement(cache):
        for payload in range(2):
            await cache.put_documents_many(
                {make_bucket_id("a", "small"): [make_document("a", payload, "small")], make_bucket_id("b", "small"): []}
            )
        await cache.get_documents_many([make_bucket_id("a", "small"), make_bucket_id("b", "small")])
        await cache.get_document_headers([make_bucket_id("a", "small")])
        await cache.buckets_with_document("a")
        await cache.delete_by_source("small")
        await cache.delete_buckets([make_bucket_id("c")])
        await cache.clear("small")

    async with PostgresCache(url, touch_granularity=timedelta(0)) as cache:
        await cache.put_documents(make_bucket_id("first"), [make_document("first")])
        if is_analyzed:
            run_sql("ANALYZE buckets, entities")
        await run_every_statement(cache)
        await cache.put_documents_many({make_bucket_id(index): [make_document(index)] for index in range(2_000)})
        await run_every_statement(cache)

    await wait_until_async(lambda: run_sql(COUNT_CONNECTIONS) == [(0,)])  # Exit flushes statistics.
    [(rows_read,)] = run_sql("""
        SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'materialize_cache')
             + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'materialize_cache')""")
    assert 0 < rows_read < 500


async def test_calls_retry_across_a_server_restart_and_fail_after_the_reconnect_timeout(tmp_path):
    with ExitStack() as server_stack:
        url = server_stack.enter_context(run_private_postgres(tmp_path / "postgres"))
        async with PostgresCache(url) as cache, PostgresCache(url, reconnect_for=timedelta(0)) as zero_timeout_cache:
            await cache.put_documents(make_bucket_id(1), [make_document(1)])
            with pytest.raises(psycopg.OperationalError), lock_buckets_table(url) as is_blocked:
                reads = asyncio.gather(cache.get_documents(make_bucket_id(1)), cache.get_documents(make_bucket_id(3)))
                await wait_until_async(is_blocked)
                write_task = asyncio.create_task(cache.put_documents(make_bucket_id(2), [make_document(2)]))
                await asyncio.sleep(0.01)
                server_stack.close()
                is_blocked()

            errors = await asyncio.gather(*map(zero_timeout_cache.get_documents, ["a", "b"]), return_exceptions=True)
            assert [type(error) for error in errors] == [CacheError] * 2
            assert not reads.done()

            server_stack.enter_context(run_private_postgres(tmp_path / "postgres"))
            assert await reads == [[make_document(1)], None]
            await write_task
            assert await zero_timeout_cache.get_documents(make_bucket_id(2)) == [make_document(2)]
