"""The output of `status`."""

from collections.abc import Mapping, Sequence

from materialize_pipeline.analytics.sources import SourceSummary
from materialize_pipeline.analytics.status import Status
from materialize_pipeline.report.formatting import format_usage, render_sections
from materialize_pipeline.report.sources import render_source_lines
from materialize_pipeline.report.tables import render_table
from materialize_pipeline.settings import Settings
from materialize_pipeline.text import strip_control_characters


def render_status(status: Status, sources: Sequence[SourceSummary], settings: Settings) -> str:
    if not sources:
        return "Nothing is synced yet. Start with `materialize-pipeline run .`"
    sections = {
        "Sources": render_source_lines(sources),
        "Units": _render_counts(status.units),
        "Answered by": _render_counts(status.answered_by),
        "Failures": _render_counts(status.failures),
        "Cost so far": [f"{model}: {format_usage(usage, settings)}" for model, usage in status.spent.items()],
        "To do": status.to_do or ["Nothing."],
        "Waiting": [strip_control_characters(str(deferral)) for deferral in status.waiting],
    }
    return render_sections(sections.items()) + "\n"


def _render_counts(counts: Mapping[str, int]) -> list[str]:
    return render_table(None, [(f"{count:,}", name) for name, count in counts.items()], right_aligned=[0]).splitlines()
