"""Fits an adaptation: residual weights for an organization's vocabulary, added to the shipped weights."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from materialize_pipeline.categorize.labelled import LabelledRow
from materialize_pipeline.categorize.local.features import TitleStyle, extract_features
from materialize_pipeline.categorize.local.model import LinearModel, apply_softmax, load_shipped_model
from materialize_pipeline.categorize.local.titles import parse_titles
from materialize_pipeline.categorize.local.training.optimizer import encode_labels, fit_weights

_MAX_FEATURES = 20_000
_MIN_DOCUMENT_FREQUENCY = 3
_PRIOR_SHIFT_ITERATIONS = 20


def fit_adaptation(rows: Sequence[LabelledRow]) -> str:
    """Return serialized residual weights that capture word-class associations, but not the class priors.

    Prefixed commits are a biased sample: some teams prefix only fixes and features. So the base logits are first
    shifted to match the class shares of `rows`, and that shift is not stored.
    """
    training_examples = [(title.model_input, row.label) for row in rows for title in parse_titles(row.to_evidence())]
    if not training_examples:
        return ""
    documents = [document for document, _ in training_examples]
    targets = encode_labels([label for _, label in training_examples])
    base_model = load_shipped_model()
    logits = base_model.predict_logits(documents)
    for _ in range(_PRIOR_SHIFT_ITERATIONS):
        logits += np.log((targets.sum(axis=0) + 1) / (apply_softmax(logits).sum(axis=0) + 1))
    weights = fit_weights(extract_features(documents), targets, logits, epoch_count=3, learning_rate=0.1)
    frequencies = Counter(stem for document in documents for stem in set(document.title_stems))
    vocabulary = frozenset(stem for stem, count in frequencies.items() if count >= _MIN_DOCUMENT_FREQUENCY)
    return LinearModel.from_dense_weights(
        [weights] * len(TitleStyle), vocabulary - base_model.vocabulary, max_features=_MAX_FEATURES
    ).to_base64()
