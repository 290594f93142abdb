import asyncio

import pytest

from materialize_pipeline.cache import PostgresCache
from materialize_pipeline_tests.support.api_sources import build_source
from materialize_pipeline_tests.support.source_sync import MemoryStore, SimulatedCrash


async def count_cached_pages(postgres_url):
    async with PostgresCache(postgres_url) as cache:
        return sum(step.buckets for step in (await cache.stats()).steps)


def test_page_cached_before_a_crash_is_not_served_to_another_scan(server, api_store):
    server.populate(12)
    with pytest.raises(SimulatedCrash):
        api_store.sync(crash_at_step=2)
    for number in range(1, 13):
        server.put(number, title="New")
    server.wait(86_400)
    assert set(MemoryStore(api_store.source).sync().titles.values()) == {"New"}


def test_finished_sync_leaves_no_page_in_the_cache(server, postgres_url):
    store = MemoryStore(build_source(server, postgres_url))
    server.populate(20)
    with pytest.raises(SimulatedCrash):
        store.sync(crash_at_step=2)
    assert asyncio.run(count_cached_pages(postgres_url)) == 2
    store.sync()
    assert asyncio.run(count_cached_pages(postgres_url)) == 0
