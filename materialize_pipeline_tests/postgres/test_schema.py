import shutil
import subprocess
import sys
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from psycopg.conninfo import make_conninfo

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.postgres import schema, tables
from materialize_pipeline.postgres.connection import connect
from materialize_pipeline.postgres.schema import get_latest_version, migrate_schema
from materialize_pipeline_tests.support.release import install_release

MIGRATE_SCRIPT = """
import sys
from materialize_pipeline.postgres.schema import migrate_schema
migrate_schema(sys.argv[1])
print(*sorted({"alembic", "sqlalchemy"} & sys.modules.keys()))
"""
RELEASE_MIGRATE_SCRIPT = (
    "import sys; from materialize_pipeline.investments import database; database.prepare(sys.argv[1])"
)

CATALOG_QUERY = """
    SELECT table_name, concat_ws(' ', ordinal_position, column_name, udt_name, is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_schema = 'materialize'
    UNION ALL SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'materialize'
    UNION ALL SELECT relname, conname || ' ' || pg_get_constraintdef(pg_constraint.oid)
    FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid WHERE connamespace = 'materialize'::regnamespace"""


@pytest.fixture
def add_revision(tmp_path, monkeypatch):
    """Return a function that appends a revision with the given statements to a copy of the migrations."""
    directory = shutil.copytree(schema.MIGRATIONS_DIRECTORY, tmp_path / "100% migrations")
    monkeypatch.setattr(schema, "MIGRATIONS_DIRECTORY", directory)

    def write_revision(statements):
        version = get_latest_version() + 1
        path = directory / "versions" / f"{version:04}_test.py"
        path.write_text(
            f"from alembic import op\nrevision, down_revision = '{version:04}', '{version - 1:04}'\n"
            f"def upgrade(): op.execute({statements!r})"
        )
        return path

    return write_revision


def execute_sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def read_catalog(url):
    """Return the definitions of all columns, indexes and constraints, except alembic's."""
    return sorted(row for row in execute_sql(url, CATALOG_QUERY) if row[0] != "alembic_version")


def read_versions(url):
    query = "SELECT version_num::integer, (SELECT max(version) FROM materialize.schema_version)"
    return execute_sql(url, f"{query} FROM materialize.alembic_version")


def create_engine(url):
    # The default search path would make `materialize` the default schema of the user with that name.
    return sa.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, options="-csearch_path=public"),
        poolclass=sa.NullPool,
    )


def start_migration(url):
    return subprocess.Popen([sys.executable, "-c", MIGRATE_SCRIPT, url], stdout=subprocess.PIPE, text=True)


def migrate_with_release(url):
    argv = [install_release().python, "-P", "-c", RELEASE_MIGRATE_SCRIPT, url]
    return subprocess.run(argv, capture_output=True, text=True)


def test_concurrent_processes_create_the_schema_once(postgres_url):
    processes = [start_migration(postgres_url) for _ in range(4)]
    imported_modules = [process.communicate()[0].strip() for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    assert sorted(imported_modules) == ["", "", "", "alembic sqlalchemy"]
    assert execute_sql(postgres_url, "SELECT * FROM materialize.schema_version") == [(get_latest_version(),)]


def test_current_schema_costs_one_statement_and_no_heavy_import(postgres_url, monkeypatch):
    migrate_schema(postgres_url)
    assert start_migration(postgres_url).communicate()[0] == "\n"

    statements, execute = [], psycopg.Cursor.execute

    def record_statement(cursor, statement, *arguments, **options):
        statements.append(statement)
        return execute(cursor, statement, *arguments, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", record_statement)
    with connect(postgres_url):
        setup_statement_count = len(statements)
    statements.clear()
    migrate_schema(postgres_url)
    assert len(statements) == setup_statement_count + 1


def test_migrations_create_exactly_the_declared_tables(postgres_url):
    migrate_schema(postgres_url)
    migrated_catalog = read_catalog(postgres_url)
    with create_engine(postgres_url).begin() as connection:
        options = {"include_schemas": True, "version_table_schema": "materialize"}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []
        tables.metadata.drop_all(connection)
        tables.metadata.create_all(connection)
    # `compare_metadata` ignores primary keys, check constraints and index predicates.
    assert migrated_catalog == read_catalog(postgres_url)
    assert {table_name for table_name, _ in migrated_catalog} == {table.name for table in tables.metadata.sorted_tables}


def test_older_schema_is_migrated_and_newer_schema_is_refused(postgres_url, add_revision):
    migrate_schema(postgres_url)
    next_version = get_latest_version() + 1
    revision_path = add_revision("ALTER TABLE materialize.choices ADD COLUMN note text")
    migrate_schema(postgres_url)
    assert execute_sql(postgres_url, "SELECT count(note) FROM materialize.choices") == [(0,)]
    assert read_versions(postgres_url) == [(next_version, next_version)]

    revision_path.unlink()
    with pytest.raises(PipelineError, match=rf"schema version {next_version}.*Upgrade"):
        migrate_schema(postgres_url)


def test_failed_migration_changes_nothing(postgres_url, add_revision):
    migrate_schema(postgres_url)
    expected = read_catalog(postgres_url), read_versions(postgres_url)
    add_revision("ALTER TABLE materialize.choices ADD COLUMN note text")
    add_revision("SELECT 1 / 0")
    with pytest.raises(psycopg.errors.DivisionByZero):
        migrate_schema(postgres_url)
    assert (read_catalog(postgres_url), read_versions(postgres_url)) == expected


def test_missing_privilege_is_an_expected_error(postgres_url):
    role = f"test_{uuid.uuid4().hex}"
    execute_sql(postgres_url, f"CREATE ROLE {role}")
    try:
        with pytest.raises(PipelineError, match=f"permission denied for database {urlsplit(postgres_url).path[1:]}"):
            migrate_schema(make_conninfo(postgres_url, options=f"-crole={role}"))
    finally:
        execute_sql(postgres_url, f"DROP ROLE {role}")


@pytest.mark.slow
def test_released_database_is_adopted_with_its_rows_and_equals_a_new_one(postgres_url):
    migrate_with_release(postgres_url).check_returncode()
    execute_sql(postgres_url, "INSERT INTO materialize.choices VALUES ('override', 'PAY-1', 'value', 7)")
    migrate_schema(postgres_url)
    assert execute_sql(postgres_url, "SELECT * FROM materialize.choices") == [("override", "PAY-1", "value", 7)]
    assert read_versions(postgres_url) == [(get_latest_version(),) * 2]

    adopted_catalog = read_catalog(postgres_url)
    execute_sql(postgres_url, "DROP SCHEMA materialize CASCADE")
    migrate_schema(postgres_url)
    assert read_catalog(postgres_url) == adopted_catalog


@pytest.mark.slow
def test_release_accepts_the_first_revision_and_refuses_later_ones(postgres_url, add_revision):
    for path in sorted(schema.MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))[1:]:
        path.unlink()  # `add_revision` has replaced the directory with a copy.
    migrate_schema(postgres_url)
    migrate_with_release(postgres_url).check_returncode()

    add_revision("ALTER TABLE materialize.choices ADD COLUMN note text")
    migrate_schema(postgres_url)
    assert "schema version 2, and this release knows 1" in migrate_with_release(postgres_url).stderr
