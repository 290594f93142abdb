"""Formats the result of `evaluate`."""

import msgspec

from materialize_pipeline.categorize.evaluation import Evaluation
from materialize_pipeline.categorize.metrics import Scores
from materialize_pipeline.report.tables import render_table


def encode_evaluation(evaluation: Evaluation) -> bytes:
    """Return the flat JSON object that `--json` prints."""
    metadata = {
        "categorizer": evaluation.categorizer_name,
        "input_tokens": evaluation.input_tokens,
        "output_tokens": evaluation.output_tokens,
    }
    return msgspec.json.encode(msgspec.structs.asdict(evaluation.scores) | metadata)


def render_evaluation(evaluation: Evaluation) -> str:
    return f"{_render_metrics(evaluation)}\n\n{_render_confusion_matrix(evaluation.scores)}"


def _render_metrics(evaluation: Evaluation) -> str:
    scores = evaluation.scores
    rows = [
        ("Categorizer", evaluation.categorizer_name),
        ("Items", f"{scores.items:,} ({scores.unclear:,} unclear, counted as wrong)"),
        ("Accuracy", f"{scores.accuracy:.3f}"),
    ]
    if scores.subcategory_accuracy is not None:
        rows.append(("", f"{scores.subcategory_accuracy:.3f} by subcategory"))
    cost_suffix = "" if evaluation.cost is None else f", costing {evaluation.cost:,.4f}"
    rows += [
        ("Macro-F1", f"{scores.macro_f1:.3f}"),
        ("Mix error", f"{scores.mix_error:.3f} (the share of all work that the mix misplaces)"),
        ("Tokens", f"{evaluation.input_tokens:,} input, {evaluation.output_tokens:,} output{cost_suffix}"),
    ]
    return render_table(None, rows)


def _render_confusion_matrix(scores: Scores) -> str:
    predicted_classes = list(next(iter(scores.confusion.values())))
    headers = ["Label \\ answer", *predicted_classes, "share"]
    rows = [
        [label, *(f"{count:,}" for count in counts.values()), f"{scores.labelled_mix[label]:.0%}"]
        for label, counts in scores.confusion.items()
    ]
    mix = scores.answered_mix
    rows.append(["answered mix", *(f"{mix[name]:.0%}" if name in mix else "" for name in predicted_classes), ""])
    return render_table(headers, rows, right_aligned=range(1, len(headers)))
