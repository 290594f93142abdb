"""The step behind `work_unit_investments`. `run` sets a chunk up, and `processor` takes its keys through five steps:

1. `checkpoint`: claim the keys in Postgres.
2. `input_hash`: reuse the answers that ClickHouse has.
3. `answer_cache`: reuse the LLM answers that reached only the cache.
4. `local_categorizer`, `llm_categorizer` or `batch_categorizer`: compute the rest.
5. `write`: store the answers in ClickHouse, then finish the checkpoints.
"""
