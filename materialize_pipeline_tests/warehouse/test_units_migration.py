"""Migrations keep the stored rows, and the views readable."""

from datetime import date

from materialize_pipeline.warehouse import schema
from materialize_pipeline.warehouse.checks import check_effort_is_conserved
from materialize_pipeline.warehouse.state import EffortState, GraphMarker
from materialize_pipeline.warehouse.tables import build_create_statement
from materialize_pipeline.warehouse.units import get_high_water_marks


def test_units_without_roles_keep_their_days_and_their_highest_revision(project):
    warehouse = project.stores.warehouse
    statement = build_create_statement("units").replace(", role LowCardinality(String), active_days Float64", "")
    warehouse.execute("DROP TABLE units SYNC")
    warehouse.execute(statement.replace("active_days Float64, ", ""))
    warehouse.execute(
        """INSERT INTO units (revision, work_unit_id, effort_days, effort, version, deleted)
        SELECT number + 1, 'PAY-1', 1, [(toDate32('2026-03-02'), 'acme/shop', 'Ann', false, 1, 40)], 7, number
        FROM numbers(2)"""
    )
    GraphMarker(person_days=1, lines=40).write(warehouse)
    for _ in range(2):  # A crash before the schema version is written repeats the migration.
        warehouse.execute("INSERT INTO state SELECT 'schema', '2 views'")
        schema.migrate_schema(warehouse)
        query = "SELECT day, role, effort_days, active_days, effort_lines FROM work_unit_effort"
        assert warehouse.rows(tuple[date, str, float, float, int], query) == [(date(2026, 3, 2), "author", 1, 1, 40)]
    assert warehouse.fetch_column(float, "SELECT active_days FROM work_unit_investments") == [1]
    assert get_high_water_marks(warehouse) == (2, 7)
    assert check_effort_is_conserved(warehouse).passed
    assert EffortState.read(warehouse).model_version == "active-days"
