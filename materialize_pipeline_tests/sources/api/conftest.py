"""Runs each test of this package against GitHub, Jira Cloud and Jira Data Center."""

from functools import partial

import pytest

from materialize_pipeline.sources.api import incremental_sync
from materialize_pipeline_tests.fakes.github import GitHubServer
from materialize_pipeline_tests.fakes.jira import JiraServer

SERVER_FACTORIES = {
    "github": GitHubServer,
    "cloud": partial(JiraServer, cloud=True),
    "data_center": partial(JiraServer, cloud=False),
}


@pytest.fixture(params=SERVER_FACTORIES)
def server(request, monkeypatch):
    monkeypatch.setattr(incremental_sync, "ITEMS_PER_BATCH", 8)
    with SERVER_FACTORIES[request.param]() as server:
        server.page_size = 5
        yield server
