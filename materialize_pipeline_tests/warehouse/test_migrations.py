from concurrent.futures import ThreadPoolExecutor

from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse import schema

SCHEMA_1_ANSWERS = """CREATE TABLE answers (
    input_hash String, model_version String, is_llm Bool, taxonomy String, mix Map(String, Float64),
    themes Map(String, Float64), quotes Array(String), run_id String, computed_at DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree ORDER BY (input_hash, model_version)"""


def test_workers_that_start_together_migrate_a_server_once_and_keep_its_answers(new_project, monkeypatch):
    stores = new_project(over_http=True).stores
    warehouse = stores.warehouse
    warehouse.execute("DROP TABLE answers SYNC")
    warehouse.execute(SCHEMA_1_ANSWERS)
    warehouse.execute("INSERT INTO answers (input_hash, computed_at) SELECT toString(number), 5 FROM numbers(100)")
    warehouse.execute("INSERT INTO state SELECT 'schema', '1 views'")
    migration_calls = []
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, migration_calls.append])
    monkeypatch.setattr(schema, "_warehouses", {})

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(lambda _: Stores(stores.settings).warehouse, range(3)))

    assert warehouse.rows(tuple[int, int], "SELECT count(), max(sequence) FROM answers") == [(100, 5000)]
    assert len(migration_calls) == 1
