"""A summary as a bar chart for the terminal. Every `run` prints it, so it must not import rich."""

import click

from materialize_pipeline.analytics.summary import Summary
from materialize_pipeline.domain.model_versions import LOCAL_MODEL
from materialize_pipeline.report.formatting import LOCAL_CATEGORIZER_LABEL, format_percent, format_points
from materialize_pipeline.text import format_count, sanitize_line

MIN_BAR_WIDTH, MAX_BAR_WIDTH = 10, 40
FIGURES_WIDTH = 22
"""The columns reserved for a line's share, change and padding."""
MEASURE_NOUNS = {"days": "effort day", "active_days": "active day", "units": "unit"}


def render_summary(summary: Summary, *, terminal_width: int = 80, encoding: str = "utf-8") -> str:
    selection, current = summary.selection, summary.current
    heading = sanitize_line(", ".join([selection.period_label, *selection.scope_labels]))
    if current.total:
        days = (
            f"{format_count(current.total, MEASURE_NOUNS[summary.measure])} in " if summary.measure != "units" else ""
        )
        title = f"{click.style(heading, bold=True)}: {days}{format_count(current.unit_count, 'unit')}"
        lines = [title, "", *_render_bars(summary, terminal_width, "█" if "utf" in encoding.lower() else "#"), ""]
    else:
        lines = [f"{heading}: no work by people."]
    return "\n".join(["", *lines, *_render_notes(summary)])


def _render_bars(summary: Summary, terminal_width: int, bar_character: str) -> list[str]:
    current, change = summary.current, summary.change
    rows = [(theme, share, change.themes[theme] if change else 0, "blue") for theme, share in current.themes.items()]
    rows.append(("uncategorized", current.uncategorized, change.uncategorized if change else 0, "yellow"))
    name_width, max_share = max(len(name) for name, *_ in rows), max(share for _, share, *_ in rows)
    bar_width = max(MIN_BAR_WIDTH, min(MAX_BAR_WIDTH, terminal_width - name_width - FIGURES_WIDTH))
    lines = []
    for name, share, share_change, color in rows:
        figures = f"{format_percent(share):>7}" + (f"{format_points(share_change):>7}" if change else "")
        bar = bar_character * round(bar_width * share / max_share)
        lines.append(f"  {name:{name_width}} {figures}  {bar and click.style(bar, fg=color)}".rstrip())
    return lines


def _render_notes(summary: Summary) -> list[str]:
    current, previous_period, notes = summary.current, summary.selection.previous_period, []
    if current.total:
        measure_notes = {
            "days": summary.effort_model.description,
            "active_days": "Active days are days with a commit, split among the units touched. They ignore size.",
            "units": "Shares are of units, as no commit or merged pull request gives days here.",
        }
        notes.append(measure_notes[summary.measure])
    if previous_period and summary.change:
        notes.append(f"Changes are in percentage points from {previous_period.label}.")
    elif previous_period and current.total and summary.previous.total:
        notes.append(
            f"Not compared with {previous_period.label}, of which {format_percent(summary.previous.uncategorized)} "
            f"is uncategorized, against {format_percent(current.uncategorized)} here."
        )
    statuses = [f"{format_percent(share)} {name}" for name, share in current.statuses.items() if share and name != "ok"]
    if statuses:
        notes.append(f"Of these {MEASURE_NOUNS[summary.measure]}s: {', '.join(statuses)}.")
    if summary.bot_unit_count:
        notes.append(f"Not counted: {format_count(summary.bot_unit_count, 'unit')} by bots alone.")
    if current.categorizers:
        notes.append(f"Categorized by {_format_categorizers(current.categorizers)}.")
    if LOCAL_MODEL in current.categorizers:
        notes.append("The local categorizer's mix is a rough estimate.")
    return notes


def _format_categorizers(shares_by_model: dict[str, float]) -> str:
    """List the local categorizer last, and give shares only if there are several categorizers."""
    parts = []
    for model in sorted(shares_by_model, key=lambda model: model == LOCAL_MODEL):
        label = LOCAL_CATEGORIZER_LABEL if model == LOCAL_MODEL else sanitize_line(model)
        parts.append(f"{label} for {format_percent(shares_by_model[model])}" if len(shares_by_model) > 1 else label)
    return " and ".join(parts)
