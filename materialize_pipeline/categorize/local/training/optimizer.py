"""Fits logistic regression weights with mini-batch AdaGrad."""

from collections.abc import Sequence

import numpy as np

from materialize_pipeline.categorize.local.features import FEATURE_COUNT, FeatureMatrix
from materialize_pipeline.categorize.local.model import CLASSES, Matrix, apply_softmax, compute_logits

_MAX_BATCH_SIZE = 512
_MIN_STEPS_PER_EPOCH = 32
"""AdaGrad bounds each update, so with fewer steps even a highly predictive feature would get a small weight."""


def encode_labels(labels: Sequence[str]) -> Matrix:
    """One-hot encode `labels` over `CLASSES`."""
    return np.eye(len(CLASSES), dtype=np.float32)[list(map(CLASSES.index, labels))]


def fit_weights(
    features: FeatureMatrix, targets: Matrix, base_logits: Matrix, *, epoch_count: int, learning_rate: float
) -> Matrix:
    """Minimize the cross-entropy of `base_logits + features @ weights` against `targets`. Deterministic."""
    weights = np.zeros((FEATURE_COUNT, len(CLASSES)), np.float32)
    accumulators = np.ones(FEATURE_COUNT, np.float32)  # An initial value of 1 keeps rare features' weights small.
    rng = np.random.RandomState(0)  # Unlike Generator, its stream is the same in every version of NumPy.
    batch_count = max(len(targets) // _MAX_BATCH_SIZE + 1, min(len(targets), _MIN_STEPS_PER_EPOCH))
    for epoch in range(epoch_count):
        decayed_rate = learning_rate * (1 - epoch / epoch_count)
        for rows in np.array_split(rng.permutation(len(targets)), batch_count):
            batch = features.select_rows(rows)
            residuals = apply_softmax(compute_logits(weights, batch) + base_logits[rows]) - targets[rows]
            terms = np.repeat(residuals, np.diff(batch.row_offsets), axis=0) * batch.values[:, None]
            columns, inverse_indexes = np.unique(batch.columns, return_inverse=True)
            gradient = np.stack([np.bincount(inverse_indexes, term) for term in terms.T], axis=1, dtype=np.float32)
            accumulators[columns] += np.square(gradient).sum(axis=1)
            weights[columns] -= decayed_rate * gradient / np.sqrt(accumulators[columns])[:, None]
    return weights
