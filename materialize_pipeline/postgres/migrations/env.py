"""Alembic's entry point. The caller passes a connection with an open transaction, and holds the schema lock."""

import sqlalchemy as sa
from alembic import context

connection: sa.Connection = context.config.attributes["connection"]

if not sa.inspect(connection).has_schema("materialize"):  # IF NOT EXISTS would need the CREATE privilege regardless.
    connection.execute(sa.schema.CreateSchema("materialize"))
context.configure(connection=connection, version_table_schema="materialize")
context.run_migrations()

# Release 0.1.0 reads only `schema_version`, and refuses a database in which it exceeds 1.
connection.exec_driver_sql("""
    INSERT INTO materialize.schema_version SELECT version_num::integer FROM materialize.alembic_version
    ON CONFLICT DO NOTHING""")
