"""The alembic environment of the `materialize` schema. `postgres.schema.migrate_schema` runs it."""
