"""`jira:PROJECT`, on Jira Cloud or Data Center."""

from materialize_pipeline.sources.jira.source import JiraSource

__all__ = ["JiraSource"]
