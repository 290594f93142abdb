"""Trains the shipped model from labelled files."""

import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import mul
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from materialize_pipeline.categorize.labelled import read_rows
from materialize_pipeline.categorize.local.features import (
    Document,
    FeatureMatrix,
    ParsedPaths,
    TitleStyle,
    extract_features,
)
from materialize_pipeline.categorize.local.model import CLASSES, LinearModel, Matrix, compute_logits
from materialize_pipeline.categorize.local.titles import ParsedTitle, parse_titles
from materialize_pipeline.categorize.local.training.optimizer import encode_labels, fit_weights
from materialize_pipeline.errors import InputError

_MAX_ROWS_PER_REPOSITORY = 7000
"""Caps each file of prefixed commits, so that no repository's conventions dominate."""
_MAX_FEATURES = 150_000
_MIN_DOCUMENT_FREQUENCY = 5

_RESIDUAL_COEFFICIENTS = {
    TitleStyle.PREFIX_STRIPPED: (1, 0, 0),
    TitleStyle.STANDALONE: (0.4, 0.6, 0),
    TitleStyle.ISSUE: (0, 0, 1),
}
"""Each style's blend of the three styles' residual weights. Some titles that look standalone had a prefix."""
_PATH_DROPOUT_PROBABILITY = 0.2
_VERB_INSERTION_PROBABILITY = 0.25
_VERBS_BY_LABEL = {
    "feat": ["add"] * 3 + ["implement", "support", "introduce", "add support for"],
    "fix": ["fix"] * 6 + ["fix bug", "fix issue", "resolve", "correct"],
    "test": ["test", "add test for"],
    "perf": ["optimize", "speed up"],
    "refactor": ["refactor"] * 3 + ["clean up", "simplify", "polish", "tidy"],
    "style": ["format", "polish", "clean up"],
    "docs": ["document"],
}

type _TrainingExample = tuple[Document, str]


def train_model(prefixed_files: Sequence[Path], unprefixed_files: Sequence[Path]) -> LinearModel:
    """Fit shared weights on all training examples, then residual weights on each title style's own."""
    examples_by_style = _load_training_examples(prefixed_files, unprefixed_files)
    examples = list(chain.from_iterable(examples_by_style.values()))
    features = extract_features([document for document, _ in examples])
    targets = encode_labels([label for _, label in examples])
    shared_weights = fit_weights(features, targets, np.zeros_like(targets), epoch_count=2, learning_rate=0.35)
    styles = np.repeat(list(examples_by_style), list(map(len, examples_by_style.values())))
    residual_weights = [
        _fit_residual_weights(shared_weights, features, targets, np.flatnonzero(styles == style))
        for style in TitleStyle
    ]
    weights_by_style = [
        shared_weights + sum(map(mul, _RESIDUAL_COEFFICIENTS[style], residual_weights, strict=True))
        for style in TitleStyle
    ]
    frequencies = Counter(stem for document, _ in examples for stem in {*document.title_stems, *document.body_stems})
    vocabulary = frozenset(stem for stem, count in frequencies.items() if count >= _MIN_DOCUMENT_FREQUENCY)
    return LinearModel.from_dense_weights(weights_by_style, vocabulary, max_features=_MAX_FEATURES)


def _fit_residual_weights(
    shared_weights: Matrix, features: FeatureMatrix, targets: Matrix, rows: NDArray[np.int64]
) -> Matrix:
    if not len(rows):
        return np.zeros_like(shared_weights)
    style_features = features.select_rows(rows)
    base_logits = compute_logits(shared_weights, style_features)
    return fit_weights(style_features, targets[rows], base_logits, epoch_count=1, learning_rate=0.3)


def _load_training_examples(
    prefixed_files: Sequence[Path], unprefixed_files: Sequence[Path]
) -> dict[TitleStyle, list[_TrainingExample]]:
    rng = random.Random(0)
    examples: dict[TitleStyle, list[_TrainingExample]] = {style: [] for style in TitleStyle}
    for file in prefixed_files:
        for title, label in _iter_labelled_titles(file, _MAX_ROWS_PER_REPOSITORY):
            examples[TitleStyle.PREFIX_STRIPPED].append((_augment_title(title, label, rng), label))
    for file in unprefixed_files:
        for title, label in _iter_labelled_titles(file):
            if title.kind == "issue":
                examples[TitleStyle.ISSUE].append((title.model_input, label))
            else:
                examples[TitleStyle.STANDALONE] += [(title.model_input, label), (_drop_paths(title.model_input), label)]
    return examples


def _iter_labelled_titles(file: Path, max_rows: int = sys.maxsize) -> Iterator[tuple[ParsedTitle, str]]:
    """Yield the title and label of up to `max_rows` evenly spaced rows."""
    rows = list(read_rows(file))
    for line_number, row in rows[:: len(rows) // max_rows + 1]:
        if row.label not in CLASSES:
            raise InputError(f"{file}, line {line_number}: the label must be one of {', '.join(CLASSES)}.")
        for title in parse_titles(row.to_evidence()):
            yield title, row.label


def _augment_title(title: ParsedTitle, label: str, rng: random.Random) -> Document:
    """Randomly drop the paths, and restore a verb where the prefix served as one, as in `fix: crash on start`."""
    document = title.model_input
    if not document.verb_stem and label in _VERBS_BY_LABEL and rng.random() < _VERB_INSERTION_PROBABILITY:
        text = f"{rng.choice(_VERBS_BY_LABEL[label])} {title.parts.text}"
        document = replace(Document.from_text(text, "", document.paths), body_stems=document.body_stems)
    return _drop_paths(document) if rng.random() < _PATH_DROPOUT_PROBABILITY else document


def _drop_paths(document: Document) -> Document:
    """Simulate an issue or a pull request that has no paths."""
    return replace(document, paths=ParsedPaths.from_line(""))
