"""Builds evidence and categorizes it with the local categorizer."""

from materialize_pipeline.categorize.local.categorizer import LocalCategorizer
from materialize_pipeline.domain.answers import Evidence, EvidenceLine
from materialize_pipeline.settings import Settings

DEFAULT_CATEGORIZER = LocalCategorizer(Settings())
CUSTOM_TAXONOMY = {"product": {"new": ""}, "support": {"bugs": "", "docs": "", "other": ""}}
CUSTOM_MAPPING = {"feature_delivery": "product", "bugfix": "bugs", "quality": "other", "maintenance.refactor": "other"}


def make_evidence(*lines):
    """Each of `lines` is a (tag, text) pair, or a commit title."""
    return Evidence.from_lines(
        tuple(EvidenceLine("commit", line) if isinstance(line, str) else EvidenceLine(*line) for line in lines)
    )


def categorize_lines(*lines, categorizer=DEFAULT_CATEGORIZER):
    return categorizer.categorize([make_evidence(*lines)])[0]
