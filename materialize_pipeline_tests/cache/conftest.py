import psycopg
import pytest

from materialize_pipeline.cache import PostgresCache


@pytest.fixture(scope="package")
def cache_database(postgres_server):
    with psycopg.connect(postgres_server, autocommit=True) as admin_connection:
        admin_connection.execute("CREATE DATABASE cache_tests")
        yield postgres_server.replace("/postgres?", "/cache_tests?")
        admin_connection.execute("DROP DATABASE cache_tests WITH (FORCE)")


@pytest.fixture
def url(cache_database):
    """The URL of a database without the cache's schema. Dropping the schema is much faster than creating a database."""
    with psycopg.connect(cache_database, autocommit=True) as admin_connection:
        admin_connection.execute("DROP SCHEMA IF EXISTS materialize_cache CASCADE")
    return cache_database


@pytest.fixture
async def cache(url):
    """An open cache, with both of its connections established."""
    async with PostgresCache(url) as cache:
        await cache.put_documents("warm:up", [])
        await cache.clear_all()
        yield cache


@pytest.fixture
def run_sql(url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET search_path = materialize_cache")

        def execute_statement(statement):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

        yield execute_statement
