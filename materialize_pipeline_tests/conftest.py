"""Real stores for every test, and an environment that holds none of the developer's settings or keys.

The stores are the embedded ones. TEST_POSTGRES_URL and TEST_CLICKHOUSE_URL name servers to use instead, on which each
test creates and drops a database of its own.
"""

import os
import signal
import uuid
from contextlib import ExitStack, contextmanager, nullcontext
from urllib.parse import urlsplit

import psycopg
import pytest
from hypothesis import settings as hypothesis_settings
from psycopg.conninfo import conninfo_to_dict

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline_tests.fakes.clickhouse import create_clickhouse_database, run_clickhouse_server
from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.support.project import Project

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis_settings.load_profile("seeded")

# Under `pytest &` in a script, SIGINT is ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def clear_settings_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MATERIALIZE_", "OPENAI_", "GITHUB_", "JIRA_", "DAGSTER_", "CELERY_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def clean_session():
    """Clears the variables for fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        clear_settings_variables(monkeypatch)
        yield


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    clear_settings_variables(monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    external_url = os.environ.get("TEST_POSTGRES_URL")
    with (
        nullcontext(external_url) if external_url else run_private_postgres(tmp_path_factory.mktemp("postgres")) as url
    ):
        yield url


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory):
    external_url = os.environ.get("TEST_CLICKHOUSE_URL")
    with (
        nullcontext(external_url)
        if external_url
        else run_clickhouse_server(tmp_path_factory.mktemp("clickhouse")) as url
    ):
        yield url


@contextmanager
def create_database(server, template="template1"):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    yield urlsplit(server)._replace(path=f"/{name}").geturl()
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database."""
    with create_database(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def dagster_template(postgres_server):
    """The name of a database that has Dagster's tables, which take a second to create."""
    from materialize_pipeline.orchestration.storage import PipelineStorage

    with create_database(postgres_server) as url:
        PipelineStorage(url)
        name = conninfo_to_dict(url)["dbname"]
        with psycopg.connect(postgres_server, autocommit=True) as admin:
            admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
        yield name


@pytest.fixture
def new_project(postgres_server, dagster_template, tmp_path_factory, monkeypatch, request):
    """A factory of projects with their own stores. The one last created or entered is current."""
    with ExitStack() as stack:

        def create_project(over_http=False):
            urls = {"MATERIALIZE_POSTGRES_URL": stack.enter_context(create_database(postgres_server, dagster_template))}
            if over_http or os.environ.get("TEST_CLICKHOUSE_URL"):
                server = request.getfixturevalue("clickhouse_server")
                urls["MATERIALIZE_CLICKHOUSE_URL"] = stack.enter_context(create_clickhouse_database(server))
            return Project(tmp_path_factory.mktemp("project"), **urls).enter(monkeypatch)

        yield create_project
        release_engine()


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def llm(monkeypatch):
    """The stand-in server, with the environment pointing at it. No model is named."""
    with LlmServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdefghij")
        yield server
