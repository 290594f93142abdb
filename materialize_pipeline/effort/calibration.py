"""Fits the level of the estimate to the organization's own worklogs."""

import math
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from materialize_pipeline.domain.units import Calibration, Effort
from materialize_pipeline.effort.model import HOURS_PER_DAY
from materialize_pipeline.effort.worklogs import LoggedDays

MIN_UNIT_COUNT = 10
MAX_RATIO_TO_MEDIAN = 30
"""A unit whose ratio of logged to estimated days is further from the median is an outlier, and is excluded."""


class _Sample(NamedTuple):
    logged_days: float
    estimated_days: float


def fit_calibration(units: Iterable[tuple[list[Effort], LoggedDays]]) -> Calibration:
    """Return the ratio of logged to estimated days, over the people who both wrote and logged time on a unit.

    The scale has two significant digits, so that most new worklogs leave it, and thus all other units, unchanged.
    """
    samples = []
    for rows, logged_days in units:
        if people := {row.author for row in rows if row.days and row.role != "reviewer"} & logged_days.keys():
            logged_total = math.fsum(days for person in people for days in logged_days[person].values())
            samples.append(_Sample(logged_total, math.fsum(row.days for row in rows if row.author in people)))
    if len(samples) < MIN_UNIT_COUNT:
        return Calibration()
    median_ratio = median(sample.logged_days / sample.estimated_days for sample in samples)
    samples = [
        sample
        for sample in samples
        if 1 / MAX_RATIO_TO_MEDIAN <= sample.logged_days / sample.estimated_days / median_ratio <= MAX_RATIO_TO_MEDIAN
    ]
    logged_total = math.fsum(sample.logged_days for sample in samples)
    scale = logged_total / math.fsum(sample.estimated_days for sample in samples)
    return Calibration(round(scale, 1 - math.floor(math.log10(scale))), len(samples), logged_total * HOURS_PER_DAY)
