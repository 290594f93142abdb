"""Generations of the membership projection."""

from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.views import MEMBERSHIP_SOURCE


def hash_membership_inputs(warehouse: Warehouse) -> str:
    """Hash the state that membership is projected from. A sum, unlike a maximum, detects a restored older answer."""
    query = """SELECT
        (SELECT max(version) FROM units),
        (SELECT sum(sequence) FROM answers FINAL),
        (SELECT (count(), max(ifNull(toUnixTimestamp64Milli(finished_at), 0))) FROM chunks FINAL),
        (SELECT any(value) FROM state FINAL WHERE key = 'categorizer')"""
    return compute_digest(warehouse.rows(tuple[int, int, tuple[int, int], str], query))


def list_generations(warehouse: Warehouse) -> list[int]:
    return warehouse.fetch_column(int, "SELECT DISTINCT generation FROM membership")


def write_generation(warehouse: Warehouse, generation: int) -> tuple[int, int]:
    """Write a generation, which is invisible until the marker names it. Return its unit count and item count."""
    warehouse.execute(
        f"INSERT INTO membership SELECT {generation:d}, * FROM ({MEMBERSHIP_SOURCE}) WHERE notEmpty(effective_mix)",
        written_table="membership",
    )
    query = f"SELECT count(), sum(length(item_ids)) FROM membership WHERE generation = {generation:d}"
    return warehouse.rows(tuple[int, int], query)[0]


def drop_generation(warehouse: Warehouse, generation: int) -> None:
    warehouse.execute(f"ALTER TABLE membership DROP PARTITION {generation:d}", written_table="membership")
