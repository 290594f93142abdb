"""Copies token usage from Postgres, which records each response on arrival, to the `llm_usage` view."""

from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.chunks import has_unfinished_chunk
from materialize_pipeline.warehouse.usage import insert_usage, read_request_counts


def refresh_usage(stores: Stores) -> None:
    """Update `llm_usage` if a chunk is running or was killed. Otherwise Postgres is not opened."""
    if has_unfinished_chunk(stores.warehouse):
        copy_usage(stores)


def copy_usage(stores: Stores) -> None:
    from materialize_pipeline.postgres.budget import list_usage

    copied_counts = read_request_counts(stores.warehouse)
    rows = list_usage(stores.postgres_url)
    insert_usage(stores.warehouse, [row for row in rows if copied_counts.get((row.run_id, row.model)) != row.requests])
