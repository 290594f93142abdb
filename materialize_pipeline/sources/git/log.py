"""Streams selected commits from `git log`: author, dates, message and changed files."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from itertools import batched, chain

from msgspec import Struct

from materialize_pipeline.domain.items import MAX_TIME
from materialize_pipeline.sources.git.command import Git, encode_lines
from materialize_pipeline.sources.git.field_reader import MAX_FIELD_BYTES, FieldReader

COMMITS_PER_PROCESS = 2_000
"""Large enough to amortize the startup and the cold caches of a git process."""
MAX_PROCESSES = 4
MAX_READ_AHEAD_BYTES = 40_000_000
"""For each process, as `LogEntry.estimate_bytes` counts them."""
MAX_COMMIT_FILES = 100_000
MAX_AUTHOR_LENGTH = 1_000
MAX_PATCH_BYTES = 8 << 20
"""The lines of a larger commit are counted by git, and are not loaded."""

_FORMAT = "%x00%H%x00%aN <%aE>%x00%ad%x00%cd%x00%B"
"""An empty field marks the start of a commit, and five header fields follow."""
_LOG_ARGS = ("log", "-z", "--no-walk=unsorted", "--stdin", "--date=raw", f"--format={_FORMAT}")
_DIFF_ARGS = ("--root", "--find-renames", "-l5000", "--no-textconv", "--no-ext-diff", "--diff-merges=first-parent")
# Without context lines, git skips a common suffix first, and the counts can differ from those of `--numstat`.
_PATCH_ARGS = ("--raw", "--no-abbrev", "--full-index", "-U1", "--output-indicator-context==", "--no-indent-heuristic")
_INDEX_LINE = re.compile(rb"\nindex (?:0+|([0-9a-f]+))\.\.(?:0+\b|([0-9a-f]+))")
_SUBMODULE_MODE = b"160000"
_VALID_TIMESTAMPS = range(int(datetime(1971, 1, 1, tzinfo=UTC).timestamp()), int(MAX_TIME.timestamp()))
_MAX_OFFSET_HOURS = 14
_MAX_DATE_LENGTH = 40
_BYTES_PER_FILE = 400


class FileDiff(Struct, gc=False):
    """A blob id is empty if the file does not exist on that side, or is a submodule."""

    path: bytes
    old_path: bytes
    old_blob: bytes
    new_blob: bytes
    added: int = 0
    deleted: int = 0
    written_added: int = 0
    written_deleted: int = 0
    hunks: bytes = b""
    """Each line follows a line feed, and starts with `+`, `-`, `=`, `@` or a backslash."""
    may_change_header: bool = True
    """False if no changed line could mark the file as generated."""

    def limit_written_lines(self, added: int = 0, deleted: int = 0) -> None:
        self.written_added, self.written_deleted = min(self.written_added, added), min(self.written_deleted, deleted)


class LogEntry(Struct, gc=False):
    """A date that is malformed or outside 1971-2099 is None."""

    sha: str
    author: str
    authored_at: datetime | None
    committed_at: datetime | None
    message: str
    changes: list[FileDiff]
    is_truncated: bool = False
    """True if the message or the list of files exceeded its limit."""
    has_hunks: bool = True

    def estimate_bytes(self) -> int:
        return len(self.message) + _BYTES_PER_FILE * len(self.changes)


def read_log(git: Git, shas: Sequence[str], *, diff: bool) -> Iterator[LogEntry]:
    """Yield the entries in the order of `shas`. If git fails, no incomplete entry is yielded."""
    if not shas:
        return
    args = (*_LOG_ARGS, *_DIFF_ARGS, *_PATCH_ARGS) if diff else _LOG_ARGS
    reader = FieldReader(git.iter_blocks(*args, stdin=encode_lines(shas)))
    reader.read_field()
    while reader.peek_byte():
        entry = _read_header(reader)
        has_type_change = _read_raw_records(reader, entry)
        if entry.changes:  # The empty field after the records was a separator. The next commit's follows the patch.
            patch = reader.read_field(b"\n\0" if reader.peek_byte() == b"d" else b"\0", MAX_PATCH_BYTES)
            # A patch shows a file that becomes a symbolic link as deleted and added, and `--numstat` does not.
            if len(patch) >= MAX_PATCH_BYTES or has_type_change:
                _count_lines_with_git(git, entry)
            else:
                _assign_hunks(entry.changes, patch)
        yield entry


def read_diffs_in_parallel(
    git: Git, shas: Sequence[str], process_entry: Callable[[LogEntry], LogEntry]
) -> Iterator[LogEntry]:
    """`read_log` with diffs and read-ahead. One git process uses one core, and blocks while a batch is being stored.

    `process_entry` runs in a worker thread, and must release the entry's hunks.
    """
    worker_count = min(os.cpu_count() or 1, MAX_PROCESSES)
    with ThreadPoolExecutor(worker_count) as pool:
        pending: deque[Future[Iterator[LogEntry]]] = deque()
        try:
            for batch in batched(shas, COMMITS_PER_PROCESS, strict=False):
                pending.append(pool.submit(_read_ahead, git, batch, process_entry))
                if len(pending) > worker_count:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _read_ahead(git: Git, shas: Sequence[str], process_entry: Callable[[LogEntry], LogEntry]) -> Iterator[LogEntry]:
    """Read `shas` backwards, because packs store old versions as deltas of new ones, and return them in order.

    If they exceed `MAX_READ_AHEAD_BYTES`, the consumer reads the first ones from git.
    """
    entries, byte_count = [], 0
    for entry in map(process_entry, read_log(git, shas[::-1], diff=True)):
        entries.append(entry)
        if (byte_count := byte_count + entry.estimate_bytes()) > MAX_READ_AHEAD_BYTES:
            break
    unread_entries = read_log(git, shas[: len(shas) - len(entries)], diff=True)
    return chain(map(process_entry, unread_entries), reversed(entries))


def _read_header(reader: FieldReader) -> LogEntry:
    sha, author, author_date, commit_date = [reader.read_field().decode(errors="replace") for _ in range(4)]
    message = reader.read_field()
    if len(author := author.strip()) > MAX_AUTHOR_LENGTH:  # The end has the address.
        author = author[: MAX_AUTHOR_LENGTH // 2] + author[-MAX_AUTHOR_LENGTH // 2 :]
    dates = _parse_date(author_date), _parse_date(commit_date)
    return LogEntry(sha, author, *dates, message.decode(errors="replace"), [], len(message) >= MAX_FIELD_BYTES)


def _read_raw_records(reader: FieldReader, entry: LogEntry) -> bool:
    """Append to `entry.changes`, and consume the empty field that follows. Return whether a file changed its type."""
    has_type_change = False
    while record := reader.read_field():
        old_mode, new_mode, old_blob, new_blob, status = record.lstrip(b"\n:").split()
        old_path = reader.read_field()
        path = reader.read_field() if status.startswith(b"R") else old_path
        has_type_change |= status == b"T"
        if len(entry.changes) == MAX_COMMIT_FILES:
            entry.is_truncated = True
        elif _SUBMODULE_MODE in (old_mode, new_mode):
            entry.changes.append(FileDiff(path, old_path, b"", b""))
        else:
            entry.changes.append(
                FileDiff(path, old_path, b"" if status == b"A" else old_blob, b"" if status == b"D" else new_blob)
            )
    return has_type_change


def _assign_hunks(changes: list[FileDiff], patch: bytes) -> None:
    """Match the patch's sections by their `index OLD..NEW` lines, which need no unquoting, unlike paths."""
    hunks_by_blobs = {}
    for section in patch.split(b"\ndiff --git "):
        if (hunks_start := section.find(b"\n@@")) >= 0 and (index_line := _INDEX_LINE.search(section)):
            hunks_by_blobs[index_line.groups(b"")] = section[hunks_start:]
    for change in changes:
        if hunks := hunks_by_blobs.get((change.old_blob, change.new_blob)):
            change.hunks = hunks
            change.added = change.written_added = hunks.count(b"\n+") if change.new_blob else 0
            change.deleted = change.written_deleted = hunks.count(b"\n-") if change.old_blob else 0


def _count_lines_with_git(git: Git, entry: LogEntry) -> None:
    entry.has_hunks = False
    changes_by_path = {change.path: change for change in entry.changes if change.old_blob or change.new_blob}
    for path, added, deleted in _iter_line_counts(git, entry.sha):
        if change := changes_by_path.get(path):
            change.added, change.deleted = added, deleted
    for path, added, deleted in _iter_line_counts(git, entry.sha, "--ignore-all-space"):
        if change := changes_by_path.get(path):
            change.written_added, change.written_deleted = min(added, change.added), min(deleted, change.deleted)


def _iter_line_counts(git: Git, sha: str, *options: str) -> Iterator[tuple[bytes, int, int]]:
    """Yield the path, added lines and deleted lines of each text file."""
    fields = git.stream("log", "-z", "--no-walk", "--format=", "--numstat", *_DIFF_ARGS, *options, sha, "--")
    for field in fields:
        added, deleted, path = field.split(b"\t", 2)
        if not path:  # A rename. The old and new paths follow.
            _, path = next(fields), next(fields)
        if added != b"-":
            yield path, int(added), int(deleted)


def _parse_date(raw_date: str) -> datetime | None:
    """Parse `1700000000 +0530`. An invalid offset is treated as UTC."""
    seconds, _, zone = raw_date.partition(" ")
    if not seconds.isdecimal() or len(raw_date) > _MAX_DATE_LENGTH or int(seconds) not in _VALID_TIMESTAMPS:
        return None
    hours, minutes = divmod(abs(int(zone)), 100)
    offset = timedelta(hours=hours, minutes=minutes) if hours <= _MAX_OFFSET_HOURS and minutes < 60 else timedelta()
    return datetime.fromtimestamp(int(seconds), timezone(-offset if zone.startswith("-") else offset))
