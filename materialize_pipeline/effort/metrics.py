"""How well a measure of effort agrees with logged hours."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import StatisticsError, correlation


def compute_rank_correlation(values: Sequence[float], logged_hours: Sequence[float]) -> float | None:
    """Return Spearman's coefficient, or None if there are fewer than two values or either sequence is constant."""
    try:
        return correlation(values, logged_hours, method="ranked")
    except StatisticsError:
        return None


def compute_mix_error(values: Sequence[float], logged_hours: Sequence[float], types: Sequence[str]) -> float | None:
    """Return the total variation distance between the types' shares of each sequence, or None if either sums to 0."""
    value_total, hour_total = math.fsum(values), math.fsum(logged_hours)
    if not value_total or not hour_total:
        return None
    share_differences: defaultdict[str, float] = defaultdict(float)
    for value, hours, issue_type in zip(values, logged_hours, types, strict=True):
        share_differences[issue_type] += value / value_total - hours / hour_total
    return math.fsum(map(abs, share_differences.values())) / 2
