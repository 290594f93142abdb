"""Reads commits and merges as items, tolerating the objects that a partial clone lacks."""

import re
from collections.abc import Iterator, Sequence, Set
from datetime import datetime
from itertools import batched

from materialize_pipeline.domain.ids import format_commit_id
from materialize_pipeline.domain.items import MIN_TIME, FileChange, Item
from materialize_pipeline.sources.git.blob_reader import BlobReader
from materialize_pipeline.sources.git.cleaning.blob_history import BlobHistory
from materialize_pipeline.sources.git.cleaning.cleaner import Cleaner
from materialize_pipeline.sources.git.command import GitError
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository
from materialize_pipeline.sources.git.log import LogEntry, read_diffs_in_parallel, read_log
from materialize_pipeline.sources.git.remote import Remote
from materialize_pipeline.sources.git.topology import BranchMerge, Revision

_NON_TITLE_LINE = re.compile(
    r"(?:(?:close|fixe?|resolve)[sd]?|see(?: merge request)?):? \S*\d\.?|[\w-]+-by: .*|#.*|", re.IGNORECASE
)
_MERGE_LOG = re.compile(r"^\* .*:\n(?:  (\S.*)\n?)+", re.MULTILINE)
"""The subjects that `git merge --log` lists. Group 1 is the last one, which is the oldest."""
_RANGE_GROWTH_FACTOR = 4
_BRANCH_BATCH_COMMITS = 2_000
MAX_TITLE_LENGTH = 10_000


class ItemReader:
    def __init__(
        self, repository: IsolatedRepository, blobs: BlobReader, remote: Remote, revisions: dict[str, Revision]
    ) -> None:
        self._repository = repository
        self._git = repository.git
        self._cleaner = Cleaner(repository, blobs)
        self._remote = remote
        self._revisions = revisions
        self.missing_objects: Set[str] = frozenset()
        """Empty until `detect_missing_objects` runs. That scan is slow, so it is deferred until a diff fails."""
        self.invalid_date_count = 0
        self.truncated_count = 0

    def detect_missing_objects(self) -> None:
        self.missing_objects = self._repository.find_missing_objects(self._repository.tip)
        self._repository.replace_missing_objects(self.missing_objects)

    def iter_log_entries(self, shas: Sequence[str], boundary_shas: Set[str]) -> Iterator[LogEntry]:
        """Yield each of `shas` once, cleaned. They must be ordered parents first.

        One in `boundary_shas`, or one whose tree is missing, has no changes.
        """
        blob_history = BlobHistory(self._git, self._revisions, [sha for sha in shas if sha not in boundary_shas])
        for entry in self._iter_entries_with_diffs(shas, boundary_shas):
            self._cleaner.clean_files(entry)
            blob_history.discount_reused_blobs(entry)
            yield entry

    def iter_branch_commits(self, shas: Sequence[str]) -> Iterator[Item]:
        """Yield the commits of squashed branches, with the cleaning that needs no history."""
        entries = read_diffs_in_parallel(self._git, shas, self._cleaner.clean_hunks)
        for batch in batched(entries, _BRANCH_BATCH_COMMITS, strict=False):
            generated_paths = self._find_generated_paths(batch)
            for entry in batch:
                self._cleaner.clean_files(entry)
                yield self._build_commit_item(entry, generated_paths)

    def _iter_entries_with_diffs(self, shas: Sequence[str], boundary_shas: Set[str]) -> Iterator[LogEntry]:
        yield from read_log(self._git, [sha for sha in shas if sha in boundary_shas], diff=False)
        shas = [sha for sha in shas if sha not in boundary_shas]
        read_count = 0
        if not self.missing_objects:
            try:
                for entry in read_diffs_in_parallel(self._git, shas, self._cleaner.clean_hunks):
                    read_count += 1
                    yield entry
                return
            except GitError:
                self.detect_missing_objects()
                if not self.missing_objects:
                    raise
        remaining = shas[read_count:]
        yield from read_log(self._git, [sha for sha in remaining if self._is_root_tree_missing(sha)], diff=False)
        yield from self._read_available_diffs([sha for sha in remaining if not self._is_root_tree_missing(sha)])

    def build_commit_items(self, entries: Sequence[LogEntry]) -> list[Item]:
        generated_paths = self._find_generated_paths(entries)
        self.invalid_date_count += sum(entry.authored_at is None for entry in entries)
        self.truncated_count += sum(entry.is_truncated for entry in entries)
        return [self._build_commit_item(entry, generated_paths) for entry in entries]

    def read_merge_items(self, merges: Sequence[BranchMerge]) -> list[Item]:
        entries = read_log(self._git, [merge.sha for merge in merges], diff=False)
        return [self._build_merge_item(merge, entry) for merge, entry in zip(merges, entries, strict=True)]

    def _find_generated_paths(self, entries: Sequence[LogEntry]) -> set[bytes]:
        return self._repository.find_generated_paths({change.path for entry in entries for change in entry.changes})

    def _is_root_tree_missing(self, sha: str) -> bool:
        """Check the trees of both sides of the diff: the commit's and its parent's."""
        revisions = map(self._revisions.get, (sha, *self._revisions[sha].parents))
        return any(revision and revision.tree in self.missing_objects for revision in revisions)

    def _read_available_diffs(self, shas: Sequence[str]) -> Iterator[LogEntry]:
        """A missing subtree makes git fail. Retry one commit at a time, and read the failing one without a diff."""
        read_count, range_size = 0, len(shas)
        while read_count < len(shas):
            try:
                for entry in read_log(self._git, shas[read_count : read_count + range_size], diff=True):
                    read_count += 1
                    yield self._cleaner.clean_hunks(entry)
                range_size *= _RANGE_GROWTH_FACTOR
            except GitError:
                if range_size == 1:
                    yield from read_log(self._git, shas[read_count : read_count + 1], diff=False)
                    read_count += 1
                range_size = 1

    def _build_commit_item(self, entry: LogEntry, generated_paths: Set[bytes]) -> Item:
        remote = self._remote
        title, body = _split_message(entry.message)
        return Item(
            id=format_commit_id(remote.repo, entry.sha),
            kind="commit",
            repo=remote.repo,
            title=title,
            body=body,
            author=entry.author,
            url=remote.commit_url_prefix and remote.commit_url_prefix + entry.sha,
            created_at=_get_author_time(entry),
            files=_build_file_changes(entry, generated_paths) or None,
        )

    def _build_merge_item(self, merge: BranchMerge, entry: LogEntry) -> Item:
        """Return a pull request, or a `link` for a merge without one. It has no author: git has only the merger."""
        remote, message = self._remote, merge.message
        item_id = merge.get_item_id(remote.repo)
        commit_ids = tuple(format_commit_id(remote.repo, sha) for sha in merge.commit_shas)
        if message is None:
            return Item(id=item_id, kind="link", repo=remote.repo, branch=merge.branch, commits=commit_ids)
        _, body = _split_message(entry.message)
        title, body = (message.title, body) if message.title else _extract_title(body)
        has_url = remote.pull_url_prefix and message.get_pull_id(remote.repo).repo == remote.repo
        return Item(
            id=item_id,
            kind="pr",
            repo=remote.repo,
            title=title,
            body=body,
            branch=merge.branch,
            url=f"{remote.pull_url_prefix}{message.number}" if has_url else "",
            closed_at=entry.committed_at or entry.authored_at,
            done=True,
            commits=commit_ids,
            merge_commit=format_commit_id(remote.repo, merge.sha),
        )


def _get_author_time(entry: LogEntry) -> datetime:
    return entry.authored_at or entry.committed_at or MIN_TIME


def _build_file_changes(entry: LogEntry, generated_paths: Set[bytes]) -> tuple[FileChange, ...]:
    return tuple(
        FileChange(
            change.path.decode(errors="replace"),
            change.added,
            change.deleted,
            change.path in generated_paths,
            None if change.written_added == change.added else change.written_added,
            None if change.written_deleted == change.deleted else change.written_deleted,
        )
        for change in entry.changes
    )


def _split_message(message: str) -> tuple[str, str]:
    subject, _, body = message.replace("\r\n", "\n").strip().partition("\n")
    return subject.strip()[:MAX_TITLE_LENGTH], body.strip()


def _extract_title(body: str) -> tuple[str, str]:
    """Return a pull request's title and body, given the body of its merge commit.

    Hosts put the title on the first line. A manual merge may have only trailers and a merge log.
    """
    first_line, remainder = _split_message(body)
    if not _NON_TITLE_LINE.fullmatch(first_line) and not _MERGE_LOG.match(body):
        return first_line, remainder
    merge_log = _MERGE_LOG.search(body)
    return merge_log[1] if merge_log else "", body
