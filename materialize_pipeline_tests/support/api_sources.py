"""Builds API sources that point at a stand-in."""

from materialize_pipeline.settings import Environment, Settings
from materialize_pipeline.sources.api.retries import RATE_LIMIT_POLICY, TRANSIENT_ERROR_POLICY
from materialize_pipeline.sources.github import GitHubSource
from materialize_pipeline.sources.jira import JiraSource
from materialize_pipeline_tests.fakes.github import GitHubServer


def build_settings(server, postgres_url, **variable_overrides):
    environment = Environment(variables=server.variables | variable_overrides)
    return Settings(postgres_url=postgres_url, environment=environment)


def build_source(server, postgres_url, **variable_overrides):
    settings = build_settings(server, postgres_url, **variable_overrides)
    return GitHubSource("Acme/Shop", settings) if isinstance(server, GitHubServer) else JiraSource("pay", settings)


def patch_retry_sleep(server, monkeypatch):
    """Make retries advance the clock of `server` instead of sleeping. Return the list that records their delays."""
    delays = []

    def record_delay(seconds):
        delays.append(seconds)
        server.wait(seconds)

    for policy in RATE_LIMIT_POLICY, TRANSIENT_ERROR_POLICY:
        monkeypatch.setattr(policy, "sleep", record_delay)
    return delays
