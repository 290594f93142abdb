"""Packs items, in input order, into groups that are bounded by item count and by total weight."""

from collections.abc import Callable, Iterable

from materialize_pipeline.cache.errors import CacheInputError, require_positive


class GroupPacker[T]:
    """Incremental packer. An item that is heavier than `max_weight` forms a group of its own."""

    def __init__(self, *, group_size: int, weight: Callable[[T], float] | None, max_weight: float | None) -> None:
        require_positive(group_size=group_size)
        if (weight is None) != (max_weight is None):
            raise CacheInputError("weight and max_weight must both be set, or both be None.")
        self._group_size, self._weight, self._max_weight = group_size, weight, max_weight
        self.open_group: list[T] = []
        self._open_weight = 0.0

    def add(self, item: T) -> list[list[T]]:
        """Append `item` to the open group, and return the groups that this completes."""
        item_weight = 0 if self._weight is None else self._weight(item)
        exceeds_max_weight = self._max_weight is not None and self._open_weight + item_weight > self._max_weight
        completed_groups = self.flush() if exceeds_max_weight else []
        self.open_group.append(item)
        self._open_weight += item_weight
        if len(self.open_group) == self._group_size:
            completed_groups += self.flush()
        return completed_groups

    def flush(self) -> list[list[T]]:
        """Complete the open group. Return a list that contains it, or an empty list if it has no items."""
        group, self.open_group, self._open_weight = self.open_group, [], 0.0
        return [group] if group else []


def pack_groups[T](
    items: Iterable[T], *, group_size: int, weight: Callable[[T], int] | None, max_weight: int | None
) -> list[list[T]]:
    """Return the groups that `cached_batch_step` would compute if all of `items` were misses with distinct keys."""
    packer = GroupPacker(group_size=group_size, weight=weight, max_weight=max_weight)
    return [group for item in items for group in packer.add(item)] + packer.flush()
