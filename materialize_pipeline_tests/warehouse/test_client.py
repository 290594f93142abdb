import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.warehouse import client, schema
from materialize_pipeline.warehouse.columns import COLUMNS
from materialize_pipeline.warehouse.items import ItemRow
from materialize_pipeline.warehouse.syncs import SyncRow


@pytest.fixture
def warehouse(project):
    return project.stores.warehouse


def generate_rows(count):
    return (ItemRow(item_id=f"A-{index}", version=1, kind="issue", body="x" * 100) for index in range(count))


def test_publishing_many_blocks_shows_nothing_until_all_are_in(warehouse, monkeypatch):
    monkeypatch.setattr(client, "INSERT_BYTES", 2000)
    visible_counts = set()

    def iter_rows_and_count():
        for index, row in enumerate(generate_rows(60)):
            if index % 10 == 0:
                visible_counts.add(warehouse.fetch_scalar(int, "SELECT count() FROM work_items"))
            yield row

    warehouse.publish("items", iter_rows_and_count())
    assert visible_counts == {0}
    assert warehouse.fetch_scalar(int, "SELECT count() FROM work_items") == 60


def test_publishing_that_fails_midway_stores_nothing(warehouse, monkeypatch):
    monkeypatch.setattr(client, "INSERT_BYTES", 2000)

    def iter_rows_and_fail():
        yield from generate_rows(60)
        raise ValueError

    with pytest.raises(ValueError):
        warehouse.publish("items", iter_rows_and_fail())
    assert warehouse.fetch_scalar(int, "SELECT count() FROM work_items") == 0
    assert "items_stage" not in warehouse.fetch_column(str, "SHOW TABLES")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(["'", "\\", "%s", "%(x)s", "{x:String}", "\0", "\n", "--", "/*", "é😀", " FORMAT CSV"]))
)
def test_any_text_stays_text_as_a_value_and_as_a_parameter(warehouse, fragments):
    text = "".join(fragments)
    warehouse.insert("syncs", [SyncRow(text, cursor=text)])
    query = "SELECT * FROM syncs FINAL WHERE source IN %(names)s"
    assert warehouse.rows(SyncRow, query, names=[text]) == [SyncRow(text, cursor=text)]
    assert list(warehouse.iter_rows(SyncRow, query, names=[text])) == [SyncRow(text, cursor=text)]


def test_older_schema_is_migrated_and_newer_is_refused(warehouse, monkeypatch):
    warehouse.publish("items", generate_rows(3))
    statement = "ALTER TABLE items ADD COLUMN IF NOT EXISTS size Int8 DEFAULT 2"
    with monkeypatch.context() as next_release:
        next_release.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, lambda warehouse: warehouse.execute(statement)])
        schema.migrate_schema(warehouse)
    assert warehouse.fetch_scalar(int, "SELECT sum(size) FROM items") == 6
    with pytest.raises(PipelineError, match=rf"schema version {len(schema.MIGRATIONS) + 2}.*Upgrade"):
        schema.migrate_schema(warehouse)


@pytest.mark.parametrize("view", COLUMNS)
def test_documented_columns_are_those_of_the_view(warehouse, view):
    columns = warehouse.rows(list, f"DESCRIBE {view}")
    assert [tuple(row[:2]) for row in columns] == [column[:2] for column in COLUMNS[view]]
