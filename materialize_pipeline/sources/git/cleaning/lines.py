"""The rules that compare a commit's own lines: whitespace changes, moves and reverts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from materialize_pipeline.sources.git.log import FileDiff

MIN_MOVED_LINES = 5
"""Fewer distinct lines, such as braces, are often equal in two files by coincidence."""

_WHITESPACE = b" \t\r\f\v"
_ADDED_LINE, _DELETED_LINE = re.compile(rb"\n\+(.*)"), re.compile(rb"\n-(.*)")


def discount_reused_lines(changes: Sequence[FileDiff], reverted_changes: Sequence[FileDiff]) -> None:
    """Discount each line that is both deleted and added, ignoring whitespace, in one file or in a move between files.

    The lines of `reverted_changes` count as part of the commit, so that undoing them cancels out.
    """
    can_match = bool(reverted_changes) or (
        any(change.added for change in changes) and any(change.deleted for change in changes)
    )
    edits: list[tuple[FileDiff, list[bytes], list[bytes]]] = []
    for change in changes:
        is_modified = change.old_blob and change.new_blob
        if change.hunks and (can_match or is_modified):
            added, deleted = _extract_lines(change)
            if is_modified and b"".join(added) == b"".join(deleted):
                change.limit_written_lines()  # Also if the line breaks differ.
            else:
                edits.append((change, added, deleted))
    if not can_match:
        return
    sides = [(added, deleted) for _, added, deleted in edits] + list(map(_extract_lines, reverted_changes))
    all_added = list(chain.from_iterable(added for added, _ in sides))
    all_deleted = list(chain.from_iterable(deleted for _, deleted in sides))
    fewer_lines, more_lines = sorted((all_added, all_deleted), key=len)
    if not (shared_lines := set(fewer_lines).intersection(more_lines)):
        return
    is_shared = shared_lines.__contains__
    is_across_files = bool(reverted_changes) or len(shared_lines) >= MIN_MOVED_LINES
    unmatched_added, unmatched_deleted = Counter(filter(is_shared, all_added)), Counter(filter(is_shared, all_deleted))
    for change, added, deleted in edits:
        if not is_across_files:
            unmatched_added, unmatched_deleted = Counter(filter(is_shared, added)), Counter(filter(is_shared, deleted))
        change.written_added -= _match_lines(filter(is_shared, added), unmatched_deleted)
        change.written_deleted -= _match_lines(filter(is_shared, deleted), unmatched_added)


def _extract_lines(change: FileDiff) -> tuple[list[bytes], list[bytes]]:
    """Return the added and the deleted lines, without whitespace."""
    hunks = change.hunks.translate(None, _WHITESPACE)
    if change.old_blob and change.new_blob:
        return _ADDED_LINE.findall(hunks) if change.added else [], _DELETED_LINE.findall(
            hunks
        ) if change.deleted else []
    # A whole file is one hunk without context, and splitting it is faster.
    lines = hunks.split(b"\n+" if change.new_blob else b"\n-")[1:]
    lines[-1] = lines[-1].partition(b"\n")[0]  # Drops `\ No newline at end of file`.
    return (lines, []) if change.new_blob else ([], lines)


def _match_lines(lines: Iterable[bytes], unmatched_counts: Counter[bytes]) -> int:
    """Remove `lines` from `unmatched_counts`, and return how many it had."""
    match_count = 0
    for line in lines:
        if count := unmatched_counts[line]:
            unmatched_counts[line] = count - 1
            match_count += 1
    return match_count
