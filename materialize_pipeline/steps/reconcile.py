"""Reconciles what cannot be recomputed, which both stores keep: user settings and the LLM's answers."""

from collections.abc import Iterator, Mapping

from materialize_pipeline.postgres import answers as postgres_answers
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse import answers as warehouse_answers

ANSWERS_PER_BATCH = 20_000


def reconcile_stores(stores: Stores) -> None:
    """Copy to each store what only the other has. It is safe beside running chunks: the higher sequence always wins."""
    stores.reconcile_user_settings()
    warehouse = stores.warehouse
    with stores.connect() as connection:
        warehouse_counts = warehouse_answers.count_llm_answers_by_sequence(warehouse)
        postgres_counts = postgres_answers.count_answers_by_sequence(connection)
        for batch in _iter_differing_sequences(warehouse_counts, postgres_counts):
            postgres_answers.upsert_answers(connection, warehouse_answers.list_llm_answers(warehouse, batch))
        for batch in _iter_differing_sequences(postgres_counts, warehouse_counts):
            warehouse_answers.insert_results(warehouse, postgres_answers.list_answers(connection, batch), [])


def _iter_differing_sequences(counts: Mapping[int, int], other_counts: Mapping[int, int]) -> Iterator[list[int]]:
    """Yield the sequences whose answer count the other store does not match, in batches of bounded size."""
    batch, answer_count = [], 0
    for sequence, count in counts.items() - other_counts.items():
        batch.append(sequence)
        answer_count += count
        if answer_count >= ANSWERS_PER_BATCH:
            yield batch
            batch, answer_count = [], 0
    if batch:
        yield batch
