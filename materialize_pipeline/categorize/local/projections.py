"""Matrices that project the model's class probabilities onto the default subcategories."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from materialize_pipeline.categorize.local.model import CLASSES
from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY, get_theme

SUBCATEGORIES = DEFAULT_TAXONOMY.subcategories

type Projection = NDArray[np.float64]
"""One row per element of `CLASSES`, and one column per subcategory. A row of zeros excludes its class."""

_MIXES_BY_TYPE: dict[str, Mix] = {
    "feat": {"feature_delivery.roadmap": 1},
    "fix": {"quality.bugfix": 1},
    "test": {"quality.testing": 1},
    "perf": {"quality.reliability": 1},
    "refactor": {"maintenance.refactor": 1},
    "style": {"maintenance.refactor": 1},
    "docs": {"maintenance.docs": 1},
    "build": {"maintenance.tooling": 1},
    "ci": {"maintenance.tooling": 1},
    "upgrade": {"maintenance.upgrade": 1},
    "revert": {"quality.bugfix": 0.6, "maintenance.debt": 0.4},
    "hotfix": {"quality.bugfix": 0.6, "operational.incident_response": 0.4},
    "security": {"risk.security": 1},
}
_FIXED_CATEGORIES = ("quality.testing", "maintenance.docs")
"""Keyword matches never move weight out of these."""


@cache
def build_constant_projection(category: str) -> Projection:
    """Project every class onto `category`."""
    return np.array([[float(subcategory == category) for subcategory in SUBCATEGORIES]] * len(CLASSES))


@cache
def build_title_projection(explicit_type: str, changes_code: bool, keyword_categories: tuple[str, ...]) -> Projection:
    """Project each class onto its subcategories.

    `explicit_type` overrides the predicted class, except that `chore` only restricts it to maintenance. The first of
    `keyword_categories` in each theme receives that theme's weight.
    """
    chore_mix: Mix = {"maintenance.debt" if changes_code else "maintenance.tooling": 1}
    targets_by_theme = {get_theme(category): category for category in reversed(keyword_categories)}
    projection = np.zeros((len(CLASSES), len(SUBCATEGORIES)))
    for row, predicted_type in zip(projection, CLASSES, strict=True):
        mix = _MIXES_BY_TYPE.get(explicit_type, _MIXES_BY_TYPE.get(predicted_type, chore_mix))
        for category, weight in mix.items():
            theme = get_theme(category)
            if explicit_type != "chore" or theme == "maintenance":
                target = category if category in _FIXED_CATEGORIES else targets_by_theme.get(theme, category)
                row[SUBCATEGORIES.index(target)] += weight
    return projection
