"""Partition keys (`<unit id>~<revision>`), and the key ranges that chunks execute."""

import re
from collections.abc import Mapping, Sequence

MAX_EXACT_RANGES = 4
MAX_GAP_KEYS = 1000


def format_partition_key(unit_id: str, revision: int) -> str:
    """Replace `...`, commas and brackets, which Dagster parses as syntax. The revision alone identifies the unit."""
    return f"{re.sub(r'[^-_./#@!0-9A-Za-z]|[.]{3,}', '_', unit_id)}~{revision}"


def parse_revision(key: str) -> int:
    """Return 0, which no unit has, for a malformed key, such as one added in the UI."""
    revision = key.rpartition("~")[2]
    return int(revision) if revision.isdecimal() and len(revision) < 19 else 0


def build_key_ranges(
    registered_keys: Sequence[str], priorities: Mapping[str, float], chunk_size: int
) -> list[tuple[str, str]]:
    """Return the first and last key of ranges that cover the keys of `priorities`, highest priority first.

    Starting a run costs as much as skipping `MAX_GAP_KEYS` keys, and a small run cannot saturate an LLM. So scattered
    keys share a range, whose chunk skips the keys between them.
    """
    indexes = [index for index, key in enumerate(registered_keys) if key in priorities]
    groups = _group_indexes(indexes, 0, chunk_size)
    if len(groups) > max(MAX_EXACT_RANGES, len(indexes) // chunk_size + 1):
        groups = _group_indexes(indexes, MAX_GAP_KEYS, chunk_size)
    groups.sort(key=lambda group: -max(priorities[registered_keys[index]] for index in group))
    return [(registered_keys[group[0]], registered_keys[group[-1]]) for group in groups]


def _group_indexes(indexes: Sequence[int], max_gap: int, max_span: int) -> list[list[int]]:
    groups: list[list[int]] = []
    for index in indexes:
        if groups and index - groups[-1][-1] - 1 <= max_gap and index - groups[-1][0] < max_span:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups
