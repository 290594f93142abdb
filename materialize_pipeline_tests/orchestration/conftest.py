import pytest

from materialize_pipeline_tests.support.daemon import Daemon


@pytest.fixture
def daemon(project, monkeypatch):
    with project.open_instance() as instance:
        yield Daemon(project, instance, monkeypatch)


@pytest.fixture
def configured_llm(llm, monkeypatch):
    """The stand-in server, with a model configured."""
    monkeypatch.setenv("MATERIALIZE_MODEL", "configured")
    return llm
