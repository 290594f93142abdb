"""`github:OWNER/REPO`, on github.com or an Enterprise server."""

from materialize_pipeline.sources.github.source import GitHubSource

__all__ = ["GitHubSource"]
