"""The output of `sources`."""

from collections.abc import Iterable

from materialize_pipeline.analytics.sources import SourceSummary
from materialize_pipeline.text import strip_control_characters


def render_source_lines(sources: Iterable[SourceSummary]) -> list[str]:
    lines = []
    for source in sources:
        sync_time = f"synced {source.synced_at:%Y-%m-%d %H:%M} UTC" if source.synced_at else "never synced"
        lines += [f"{source.name}  {sync_time}", *(f"  {message}" for message in source.messages)]
    return list(map(strip_control_characters, lines))
