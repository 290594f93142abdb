"""A multinomial logistic regression from features to change types, serialized as NumPy arrays without pickle."""

import base64
import io
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from materialize_pipeline.categorize.labelled import THEMES_BY_COMMIT_TYPE
from materialize_pipeline.categorize.local.features import (
    FEATURE_COUNT,
    Document,
    FeatureMatrix,
    TitleStyle,
    extract_features,
)
from materialize_pipeline.categorize.local.version import WEIGHTS_FILE

type Matrix = NDArray[np.float32]

CLASSES = (*THEMES_BY_COMMIT_TYPE, "upgrade", "security")

_QUANTIZATION_STEP = np.float32(1 / 16)
"""Weights are stored as int8 multiples of this."""

_CLASS_BIASES = np.zeros((len(TitleStyle), len(CLASSES)), np.float32)
"""Added to the logits to correct the predicted class shares. Tuned on held-out repositories."""
_CLASS_BIASES[TitleStyle.PREFIX_STRIPPED, CLASSES.index("fix")] = 0.3


def compute_logits(weights: Matrix, features: FeatureMatrix) -> Matrix:
    """Return `features @ weights`. Rows are summed separately, so the result does not depend on the batch."""
    terms = weights.take(features.columns, axis=0)
    terms *= features.values[:, None]
    return np.add.reduceat(terms, features.row_offsets[:-1])


def apply_softmax(logits: Matrix) -> Matrix:
    probabilities: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


class LinearModel:
    """Sparse weights, of shape (feature, title style, class), for the features in `columns`.

    `vocabulary` has the stems that were frequent in training. A prediction for a text with none of them is unreliable.
    """

    def __init__(self, columns: NDArray[np.int64], weights: Matrix, vocabulary: frozenset[int]) -> None:
        self.vocabulary, self._columns = vocabulary, columns
        self._weights = np.pad(weights, ((1, 0), (0, 0), (0, 0)))  # Row 0 is zeros, for all pruned features.
        self._rows_by_column = np.zeros(FEATURE_COUNT, np.int32)
        self._rows_by_column[columns] = np.arange(1, len(columns) + 1)

    @classmethod
    def from_dense_weights(
        cls, weights_by_style: Sequence[Matrix], vocabulary: frozenset[int], *, max_features: int
    ) -> Self:
        """Prune to the `max_features` features whose weights have the largest norm."""
        squared_norms = sum(np.square(weights).sum(axis=1) for weights in weights_by_style)
        feature_count = min(max_features, np.count_nonzero(squared_norms))
        columns = np.sort(np.argsort(-squared_norms, kind="stable")[:feature_count])
        return cls(columns, np.stack([weights[columns] for weights in weights_by_style], axis=1), vocabulary)

    def predict_logits(self, documents: Sequence[Document]) -> Matrix:
        features = extract_features(documents)
        styles = np.array([document.style for document in documents], np.int32)
        feature_styles = styles.repeat(np.diff(features.row_offsets))
        weight_rows = self._rows_by_column.take(features.columns) * len(TitleStyle) + feature_styles
        remapped_features = FeatureMatrix(features.row_offsets, weight_rows, features.values)
        logits = compute_logits(self._weights.reshape(-1, len(CLASSES)), remapped_features)
        logits += _CLASS_BIASES[styles]
        return logits

    def __add__(self, other: LinearModel) -> LinearModel:
        columns = np.union1d(self._columns, other._columns)
        weights = self._weights[self._rows_by_column[columns]] + other._weights[other._rows_by_column[columns]]
        return LinearModel(columns, weights, self.vocabulary | other.vocabulary)

    def save(self, file: Path | io.BytesIO) -> None:
        """Write quantized weights. The column indexes and the style axis are delta-encoded, which compresses better."""
        quantized_weights = np.rint(self._weights[1:] / _QUANTIZATION_STEP).clip(-127, 127).astype(np.int8)
        np.savez_compressed(
            file,
            columns=np.diff(self._columns, prepend=0).astype(np.uint32),
            weights=np.diff(quantized_weights.transpose(1, 0, 2), axis=0, prepend=np.int8(0)),
            vocabulary=np.array(sorted(self.vocabulary), np.uint32),
        )

    @classmethod
    def load(cls, file: Path | io.BytesIO) -> Self:
        with np.load(file, allow_pickle=False) as arrays:
            weights = np.stack(list(accumulate(arrays["weights"])), axis=1) * _QUANTIZATION_STEP
            return cls(arrays["columns"].cumsum(dtype=np.int64), weights, frozenset(arrays["vocabulary"].tolist()))

    def to_base64(self) -> str:
        self.save(buffer := io.BytesIO())
        return base64.b64encode(buffer.getvalue()).decode()

    @classmethod
    def from_base64(cls, text: str) -> Self:
        return cls.load(io.BytesIO(base64.b64decode(text)))


@cache
def load_shipped_model() -> LinearModel:
    return LinearModel.load(WEIGHTS_FILE)
