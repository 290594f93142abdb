"""Loses and restores a project's stores."""

from materialize_pipeline.warehouse import schema
from materialize_pipeline.warehouse.tables import TABLES


def lose_postgres(project):
    """Delete all data, but keep the empty tables: creating Dagster's takes seconds."""
    with project.stores.connect() as connection:
        query = """SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
            WHERE schemaname LIKE 'materialize%' AND tablename !~ 'version|installed|secondary_indexes|instance_info'"""
        connection.execute(f"TRUNCATE {', '.join(name for (name,) in connection.execute(query))} CASCADE")


def snapshot_clickhouse(project):
    warehouse = project.stores.warehouse
    return {
        table: warehouse.fetch_bytes(f"SELECT * FROM {table} SETTINGS final = 1", "JSONEachRow") for table in TABLES
    }


def restore_clickhouse(project, snapshot):
    warehouse = project.stores.warehouse
    for table in TABLES:
        warehouse.execute(f"TRUNCATE TABLE {table}")
        warehouse._insert(table, snapshot.get(table, b""))
    schema.migrate_schema(warehouse)


def lose_clickhouse(project):
    restore_clickhouse(project, {})
