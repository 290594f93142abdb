"""Fixtures for the API sources. The package or module that uses them defines the `server` fixture."""

import pytest

from materialize_pipeline_tests.support.api_sources import build_source, patch_retry_sleep
from materialize_pipeline_tests.support.source_sync import MemoryStore


@pytest.fixture
def retry_delays(server, monkeypatch):
    return patch_retry_sleep(server, monkeypatch)


@pytest.fixture
def api_store(server, retry_delays, postgres_server):
    return MemoryStore(build_source(server, postgres_server))
