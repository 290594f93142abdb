"""Heuristics that reject a referenced number as a typo, or as part of a merged fork's own numbering."""

from collections import defaultdict, deque

from materialize_pipeline.domain.ids import NumberId, Series, parse_item_id
from materialize_pipeline.graph.node import SECONDS_PER_DAY, Node

SECONDS_PER_MONTH = 30 * SECONDS_PER_DAY
SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY

_WINDOW_SIZE = 15
_MIN_SAMPLE_SIZE = 3
_WINDOW_EXPIRY_SECONDS = 6 * SECONDS_PER_MONTH
_OUTLIER_RATIO = 3
_OUTLIER_DISTANCE = 500


def is_within_lifetime(node: Node, target: Node, grace_seconds: int) -> bool:
    """Return whether `node` falls between a year before `target` was created and `grace_seconds` after it closed."""
    if node.created_at is None:
        return True
    ended_at = node.closed_at or node.created_at
    is_too_early = target.created_at is not None and ended_at < target.created_at - SECONDS_PER_YEAR
    is_too_late = target.closed_at is not None and node.created_at > target.closed_at + grace_seconds
    return not (is_too_early or is_too_late)


class RecentNumbers:
    """A sliding window of referenced numbers for each repository and series. Feed it in chronological order."""

    def __init__(self) -> None:
        self._windows: defaultdict[tuple[str, Series], deque[int]] = defaultdict(lambda: deque(maxlen=_WINDOW_SIZE))
        self._last_accepted_at: dict[tuple[str, Series], int] = {}

    def accept(self, item_id: str, referenced_at: int) -> bool:
        """Record the number of `item_id`. Return False instead if it is far below the median, as #322 among #20300s."""
        parsed_id = parse_item_id(item_id)
        if not isinstance(parsed_id, NumberId):
            return True
        key, number = (parsed_id.repo, parsed_id.series), parsed_id.number
        window = self._windows[key]
        if referenced_at - self._last_accepted_at.get(key, referenced_at) > _WINDOW_EXPIRY_SECONDS:
            window.clear()
        if len(window) >= _MIN_SAMPLE_SIZE:
            median = sorted(window)[len(window) // 2]
            if median > _OUTLIER_RATIO * number and median > number + _OUTLIER_DISTANCE:
                return False
        window.append(number)
        self._last_accepted_at[key] = referenced_at
        return True
