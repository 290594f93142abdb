"""Formats the result of `evaluate --effort`."""

from materialize_pipeline.analytics.effort_evaluation import EffortEvaluation, MeasureScores
from materialize_pipeline.effort.model import HOURS_PER_DAY
from materialize_pipeline.report.tables import render_table
from materialize_pipeline.text import format_count

_SCORE_HEADERS = ("Rank correlation", "Mix error", "Ratio of totals")
_MEASURE_LABELS = {
    "effort_days": "Effort days",
    "active_days": "Active days (baseline)",
    "effort_lines": "Lines (baseline)",
}


def render_effort_evaluation(evaluation: EffortEvaluation) -> str:
    heading = (
        f"{evaluation.matched_tickets:,} of {format_count(evaluation.tickets, 'ticket')} with logged hours matched "
        f"synced work: {format_count(evaluation.logged_hours, 'hour')} in {format_count(evaluation.units, 'unit')}."
    )
    measure_rows = [(_MEASURE_LABELS[name], *_format_scores(scores)) for name, scores in evaluation.measures.items()]
    tables = [render_table(("Measure", *_SCORE_HEADERS), measure_rows, right_aligned=[1, 2, 3])]
    if len(evaluation.repositories) > 1:
        repository_rows = [
            (name, f"{sample.units:,}", *_format_scores(sample.measures["effort_days"]))
            for name, sample in evaluation.repositories.items()
        ]
        headers = ("Effort days in", "Units", *_SCORE_HEADERS)
        tables.append(render_table(headers, repository_rows, right_aligned=[1, 2, 3, 4]))
    return "\n\n".join([heading, *tables, "\n".join(_list_notes(evaluation))])


def _format_scores(scores: MeasureScores) -> list[str]:
    values = scores.rank_correlation, scores.mix_error, scores.total_ratio
    return ["-" if value is None else f"{value:.3f}" for value in values]


def _list_notes(evaluation: EffortEvaluation) -> list[str]:
    notes = [
        "Mix error is the share of the hours that a measure assigns to the wrong issue type."
        if evaluation.measures["effort_days"].mix_error is not None
        else "Mix error needs two issue types. Sync the tickets, or give FILE a `type` column.",
        f"The ratio is the measure's total, at {HOURS_PER_DAY} hours a day, divided by the logged hours.",
        evaluation.effort_model.description,
        "The estimate is scored before worklogs replace it.",
    ]
    if evaluation.calibration_units:
        notes.append(
            f"Calibration saw the hours of {evaluation.calibration_units:,} of these units, "
            "so the ratio of totals is not an independent test."
        )
    elif evaluation.effort_model.is_calibrated:
        notes.append("Calibration saw none of these units' hours.")
    return notes
