"""The formula that estimates days of work from the size of a change. docs/accuracy.md has its validation."""

from msgspec import Struct

EFFORT_MODEL_VERSION = "effort-1"
"""Change it when the same nodes would get different effort. That rebuilds the graph, and requests no answer."""

HOURS_PER_DAY = 8


class EffortModel(Struct, frozen=True):
    """`benchmarks.effort_fit` fits all parameters but `review_share`, which is an assumption."""

    coefficient: float = 0.013
    exponent: float = 0.7
    deleted_line_weight: float = 0.1
    base_size: float = 5
    """Added to every size, so that a change without counted lines has an estimate."""
    max_size: float = 3000
    review_share: float = 0.15
    """The share of the reviewed work's estimate that each reviewer earns in addition."""

    def compute_size(self, line_count: int, deleted_line_count: int) -> float:
        """`line_count` includes `deleted_line_count`."""
        return line_count - deleted_line_count + self.deleted_line_weight * deleted_line_count

    def estimate_days(self, size: float) -> float:
        """`size` is the total of one person's changes for one unit, in one repository, on one day."""
        days: float = (
            self.coefficient * ((size if size < self.max_size else self.max_size) + self.base_size) ** self.exponent
        )
        return days


DEFAULT_MODEL = EffortModel()
