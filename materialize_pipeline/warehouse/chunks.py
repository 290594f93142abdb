"""Statistics of chunks."""

from datetime import datetime

from msgspec import Struct

from materialize_pipeline.warehouse.client import Warehouse


class ChunkRow(Struct, frozen=True):
    """A chunk's partition counts by status. It is inserted when the chunk starts, and replaced when it finishes."""

    chunk_id: str
    run_id: str
    finished_at: datetime | None = None
    categorized: int = 0
    reused: int = 0
    failed: int = 0
    deferred: int = 0
    skipped: int = 0


def insert_chunk(warehouse: Warehouse, chunk: ChunkRow) -> None:
    warehouse.insert("chunks", [chunk])


def list_chunks_since(warehouse: Warehouse, epoch_milliseconds: int) -> list[ChunkRow]:
    query = "SELECT * FROM chunks FINAL WHERE toUnixTimestamp64Milli(finished_at) > %(since)s"
    return warehouse.rows(ChunkRow, query, since=epoch_milliseconds)


def has_unfinished_chunk(warehouse: Warehouse) -> bool:
    return bool(warehouse.fetch_scalar(int, "SELECT countIf(finished_at IS NULL) FROM chunks FINAL"))


def close_unfinished_chunks(warehouse: Warehouse) -> None:
    """Mark killed chunks as finished in 1970, so that no generation counts them. No chunk may be running."""
    warehouse.execute(
        "INSERT INTO chunks (chunk_id, run_id, finished_at) "
        "SELECT chunk_id, run_id, toDateTime64(0, 3, 'UTC') FROM chunks FINAL WHERE finished_at IS NULL",
        written_table="chunks",
    )
