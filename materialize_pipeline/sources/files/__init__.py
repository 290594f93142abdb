"""Files: the record file, and exports from GitHub and Jira."""

from materialize_pipeline.sources.files.source import FileSource

__all__ = ["FileSource"]
