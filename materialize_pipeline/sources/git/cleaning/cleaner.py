"""Applies all cleaning rules to a commit, including those that its message or `.git-blame-ignore-revs` triggers."""

import re
from contextlib import suppress

from materialize_pipeline.sources.git.blob_reader import BlobReader
from materialize_pipeline.sources.git.cleaning.headers import HeaderScanner, has_marker_in_hunks
from materialize_pipeline.sources.git.cleaning.lines import discount_reused_lines
from materialize_pipeline.sources.git.cleaning.notebooks import discount_notebook_outputs
from materialize_pipeline.sources.git.command import GitError
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository
from materialize_pipeline.sources.git.log import FileDiff, LogEntry, read_log

_MAX_REVERTED_COMMITS = 20
_REVERTED_SHA = re.compile(r"This reverts commit\s+([0-9a-f]{7,64})\b")
_REVERT_SUBJECT = re.compile(r'(?:Revert|Reapply) ".*"(?: \([#!]\d+\))*\r?$', re.MULTILINE)
_IMPORT_SUBJECT = re.compile(r"Squashed '.*' (?:content|changes) from |git subrepo (?:clone|pull) ")
_SUBTREE_DIRECTORY = re.compile(r"^\s*git-subtree-dir: (.+?)/?\s*$", re.MULTILINE)


class Cleaner:
    def __init__(self, repository: IsolatedRepository, blobs: BlobReader) -> None:
        self._repository, self._blobs = repository, blobs
        self._header_scanner = HeaderScanner(blobs)

    def clean_hunks(self, entry: LogEntry) -> LogEntry:
        """Apply the rules that need the hunks, and release those. Thread-safe."""
        reverted_changes = self._read_reverted_changes(entry) if entry.has_hunks else []
        if entry.has_hunks:
            discount_reused_lines(entry.changes, reverted_changes)
        if not reverted_changes and _REVERT_SUBJECT.match(entry.message):
            for change in entry.changes:
                change.limit_written_lines()
        for change in entry.changes:
            if change.hunks:
                change.may_change_header, change.hunks = has_marker_in_hunks(change.hunks), b""
            elif change.old_blob == change.new_blob:
                change.may_change_header = False
        return entry

    def clean_files(self, entry: LogEntry) -> None:
        """Apply the rules for whole files, after `clean_hunks`. Fewer blobs are read if parents come first."""
        is_excluded = entry.sha in self._repository.ignored_shas or _IMPORT_SUBJECT.match(entry.message)
        subtree_prefixes: tuple[bytes, ...] = ()
        if "git-subtree-dir" in entry.message:  # A squashed pull request that contained the import.
            subtree_prefixes = tuple(f"{name}/".encode() for name in _SUBTREE_DIRECTORY.findall(entry.message))
        for change in entry.changes:
            if self._header_scanner.is_generated(change) or is_excluded or change.path.startswith(subtree_prefixes):
                change.limit_written_lines()
            elif change.path.endswith(b".ipynb") and (change.written_added or change.written_deleted):
                discount_notebook_outputs(change, self._blobs)

    def _read_reverted_changes(self, entry: LogEntry) -> list[FileDiff]:
        """Return the changes of the ancestors that the message says it reverts."""
        changes: list[FileDiff] = []
        for sha in list(dict.fromkeys(_REVERTED_SHA.findall(entry.message)))[:_MAX_REVERTED_COMMITS]:
            with suppress(GitError):  # The clone lacks the commit, or its blobs.
                if sha[:7] != entry.sha[:7] and self._repository.is_reachable(sha, [entry.sha]):
                    for reverted_entry in read_log(self._repository.git, [sha], diff=True):
                        changes += [change for change in reverted_entry.changes if change.hunks]
        return changes
