"""Classification metrics for a categorizer's results."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from materialize_pipeline.categorize.labelled import LabelledSet
from materialize_pipeline.domain.answers import Answer, Failure
from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.taxonomy import get_theme

_UNCLEAR, _FAILED = "(unclear)", "(failed)"
_CALIBRATION_BIN_COUNT = 10


class Scores(Struct, frozen=True):
    """Unclear and failed results count as wrong. The field names are the keys of `evaluate --json`."""

    items: int
    accuracy: float
    macro_f1: float
    """Averaged over the classes that occur in the labels."""
    mix_error: float
    """The total variation distance between `labelled_mix` and `answered_mix`."""
    calibration_error: float
    """The expected calibration error, with the top class's weight as the confidence."""
    subcategory_accuracy: float | None
    """Over the items whose label is a subcategory; None if there are none."""
    unclear: int
    failed: int
    labelled_mix: Mix
    answered_mix: Mix
    confusion: dict[str, dict[str, int]]
    """Item counts by true class, then by predicted class."""


def score_results(labelled_set: LabelledSet, results: Sequence[Answer | Failure]) -> Scores:
    mixes = [result.mix if isinstance(result, Answer) else {} for result in results]
    true_mixes = [_compute_mean_mix([mix], labelled_set.get_class) for mix in labelled_set.labels]
    predicted_mixes = [_compute_mean_mix([mix], labelled_set.get_class) for mix in mixes]
    true_classes = list(map(_get_top_class, true_mixes))
    predicted_classes = [
        _FAILED if isinstance(result, Failure) else _get_top_class(mix)
        for result, mix in zip(results, predicted_mixes, strict=True)
    ]
    pair_counts = Counter(zip(true_classes, predicted_classes, strict=True))
    classes = sorted(set(true_classes))
    columns = sorted(
        {*true_classes, *predicted_classes}, key=lambda name: (name not in classes, name in (_UNCLEAR, _FAILED), name)
    )
    f1_scores = [
        2 * pair_counts[name, name] / (true_classes.count(name) + predicted_classes.count(name)) for name in classes
    ]
    labelled_mix, answered_mix = _compute_mean_mix(true_mixes), _compute_mean_mix(predicted_mixes)
    return Scores(
        items=len(results),
        accuracy=sum(pair_counts[name, name] for name in classes) / len(results),
        macro_f1=sum(f1_scores) / len(classes),
        mix_error=sum(max(0, share - answered_mix.get(name, 0)) for name, share in labelled_mix.items()),
        calibration_error=_compute_calibration_error(true_classes, predicted_mixes),
        subcategory_accuracy=_compute_subcategory_accuracy(labelled_set.labels, mixes),
        unclear=predicted_classes.count(_UNCLEAR),
        failed=predicted_classes.count(_FAILED),
        labelled_mix=labelled_mix,
        answered_mix=answered_mix,
        confusion={row: {column: pair_counts[row, column] for column in columns} for row in classes},
    )


def _compute_mean_mix(mixes: Iterable[Mix], get_class: Callable[[str], str] = str) -> Mix:
    """Sum `mixes` by class, and normalize the result."""
    class_weights: Mix = {}
    for mix in mixes:
        for category, weight in mix.items():
            name = get_class(category)
            class_weights[name] = class_weights.get(name, 0) + weight
    total_weight = sum(class_weights.values())
    return {name: class_weights[name] / total_weight for name in sorted(class_weights)}


def _get_top_class(mix: Mix) -> str:
    """Ties are broken alphabetically, as in the views."""
    return min(mix, key=lambda name: (-round(mix[name], 9), name), default=_UNCLEAR)


def _compute_calibration_error(true_classes: list[str], predicted_mixes: list[Mix]) -> float:
    bin_errors = [0.0] * _CALIBRATION_BIN_COUNT
    for true_class, mix in zip(true_classes, predicted_mixes, strict=True):
        if mix:
            top_class = _get_top_class(mix)
            bin_index = min(int(mix[top_class] * _CALIBRATION_BIN_COUNT), _CALIBRATION_BIN_COUNT - 1)
            bin_errors[bin_index] += mix[top_class] - (top_class == true_class)
    return sum(map(abs, bin_errors)) / max(1, sum(map(bool, predicted_mixes)))


def _compute_subcategory_accuracy(labels: list[Mix], mixes: list[Mix]) -> float | None:
    pairs = zip(map(_get_top_class, labels), map(_get_top_class, mixes), strict=True)
    matches = [label == prediction for label, prediction in pairs if label != get_theme(label)]
    return sum(matches) / len(matches) if matches else None
