"""Caches fetched pages until their items are stored, so that a killed sync does not fetch them again."""

from asyncio import Runner
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from materialize_pipeline.cache import CacheStore, PostgresCache, Source, bucket_id
from materialize_pipeline.embedded.postgres import get_postgres_url
from materialize_pipeline.postgres.errors import translate_postgres_errors
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.api.service import Page

CACHE_STEP = "source_page"


class PageCache:
    def __init__(self, source_name: str, store: CacheStore, runner: Runner) -> None:
        self._source_name = source_name
        self._store = store
        self._runner = runner
        self._served_buckets: list[str] = []

    def get_or_fetch(self, scan_id: str, page_token: str, fetch_page: Callable[[str], Page]) -> Page:
        """The bucket id includes `scan_id`, so a page is never served to another scan."""
        bucket = bucket_id(CACHE_STEP, {"source": self._source_name, "walk": scan_id}, page_token)
        self._served_buckets.append(bucket)
        if cached_sources := self._runner.run(self._store.get_sources(bucket)):
            return msgspec.json.decode(cached_sources[0].payload, type=Page)
        page = fetch_page(page_token)
        payload = msgspec.json.encode(page).decode()
        self._runner.run(self._store.put_sources(bucket, [Source(id=bucket, payload=payload)]))
        return page

    def delete_served_pages(self) -> None:
        self._runner.run(self._store.delete_buckets(self._served_buckets))
        self._served_buckets = []


@contextmanager
def open_page_cache(source_name: str, settings: Settings) -> Iterator[PageCache]:
    with translate_postgres_errors(), Runner() as runner:
        store = PostgresCache(get_postgres_url(settings))
        try:
            yield PageCache(source_name, runner.run(store.__aenter__()), runner)
        finally:
            runner.run(store.close())
