"""A cache for pipeline steps, independent of the rest of the package. See docs/cache.md."""

from typing import TYPE_CHECKING

from materialize_pipeline.cache.buckets import bucket_id
from materialize_pipeline.cache.errors import CacheClosedError, CacheError, CacheInputError
from materialize_pipeline.cache.records import Document, Header, Removed, Source, Stats, StepResult, StepStats
from materialize_pipeline.cache.step import cached_batch_step, cached_step
from materialize_pipeline.cache.step_run import ComputeGroup
from materialize_pipeline.cache.store import CacheStore

__all__ = [
    "CacheClosedError",
    "CacheError",
    "CacheInputError",
    "CacheStore",
    "ComputeGroup",
    "Document",
    "Header",
    "PostgresCache",
    "Removed",
    "Source",
    "Stats",
    "StepResult",
    "StepStats",
    "bucket_id",
    "cached_batch_step",
    "cached_step",
]

if TYPE_CHECKING:
    from materialize_pipeline.cache.postgres.store import PostgresCache
else:

    def __getattr__(name: str) -> type:
        """Import `PostgresCache` lazily: psycopg is slow to import, and users of `CacheStore` do not need it."""
        if name != "PostgresCache":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from materialize_pipeline.cache.postgres.store import PostgresCache

        return PostgresCache
