"""The cache as a Dagster resource, for any asset."""

import hashlib
from datetime import timedelta
from typing import Any

import dagster as dg
from pydantic import Field

from materialize_pipeline.cache import PostgresCache
from materialize_pipeline.embedded.postgres import get_postgres_url
from materialize_pipeline.settings import load_settings

_URLS_BY_ALIAS: dict[str, str] = {}


class CacheResource(dg.ConfigurableResource["CacheResource"]):
    """The coalescing Postgres cache. In an asset: `async with cache.open() as store`."""

    url: str | None = Field(
        default=None,
        repr=False,
        description="A libpq URL, or a dg.EnvVar that holds one. Unset means the pipeline's own Postgres.",
    )
    window_seconds: float = Field(default=0, ge=0, description="How long single reads are collected.")
    batch_size: int = Field(default=256, ge=1, description="The maximum number of buckets that one statement reads.")
    touch_granularity_seconds: float = Field(
        default=3600, ge=0, description="A hit refreshes an access time that is older than this."
    )

    def __init__(self, **config: Any) -> None:
        # Dagster copies a resource's values, even secret ones, into the job snapshots that it stores and serves.
        # Marking `url` as secret would make the Launchpad submit its mask, `********`, as the URL.
        url = config.get("url")
        if url and type(url) is str and url not in _URLS_BY_ALIAS:
            config["url"] = _register_alias(url)
        super().__init__(**config)

    def open(self, default_url: str | None = None) -> PostgresCache:
        """Return a cache for `async with`, on `url`, else `default_url`, else the Postgres that the settings name."""
        url = _URLS_BY_ALIAS.get(self.url, self.url) if self.url else default_url
        return PostgresCache(
            url or get_postgres_url(load_settings()),
            window=timedelta(seconds=self.window_seconds),
            batch_size=self.batch_size,
            touch_granularity=timedelta(seconds=self.touch_granularity_seconds),
        )


def _register_alias(url: str) -> str:
    """The alias is equal in every process. It uses a password hash, because `url` can contain a password."""
    alias = "hidden-" + hashlib.scrypt(url.encode(), salt=b"cache url", n=2**14, r=8, p=1, dklen=8).hex()
    _URLS_BY_ALIAS[alias] = url
    return alias
