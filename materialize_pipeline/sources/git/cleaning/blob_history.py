"""Recognizes a file that is a copy of another, or is restored to an earlier version, by its blob id."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from contextlib import suppress

from materialize_pipeline.sources.git.command import Git, GitError, encode_lines
from materialize_pipeline.sources.git.log import FileDiff, LogEntry
from materialize_pipeline.sources.git.topology import REVISION_FORMAT, Revision, parse_revision

RESTORE_WINDOW_SECONDS = 180 * 86_400
"""How long a replaced blob counts as restorable. It bounds the history that a later sync must load."""
MIN_COPIED_LINES = 5
"""Shorter files are often equal by coincidence."""

_RAW_ARGS = ("-z", "--raw", "--no-abbrev", "--no-renames", "--stdin")


class BlobHistory:
    """Blob ids and paths are kept as their 64-bit hashes, which need less than half the memory."""

    def __init__(self, git: Git, revisions: Mapping[str, Revision], shas: Collection[str]) -> None:
        """`shas` are the commits that `discount_reused_blobs` will receive, parents first."""
        self._git = git
        self._revisions = dict(revisions)
        self._known_blobs: set[int] = set()
        """A superset of the blobs in the trees of the parents of the commits received so far."""
        self._replacements: defaultdict[int, tuple[tuple[str, int], ...]] = defaultdict(tuple)
        """For each blob, the commits that replaced or deleted it, each with the path."""
        merge_shas, base_shas = self._find_unread_parents(set(shas))
        with suppress(GitError):  # A partial clone lacks trees.
            if merge_shas:
                self._load_merged_blobs(merge_shas)
            if base_shas:
                self._load_trees(base_shas)
                self._load_replacements(shas)

    def discount_reused_blobs(self, entry: LogEntry) -> None:
        copy_candidates: list[FileDiff] = []
        added_blobs: set[bytes] = set()
        for change in entry.changes:
            if not change.new_blob or not (change.written_added or change.written_deleted):
                continue
            is_long = change.added >= MIN_COPIED_LINES
            replacing_shas = {
                sha
                for sha, path_hash in self._replacements.get(hash(change.new_blob), ())
                if sha != entry.sha and (is_long or path_hash == hash(change.path))
            }
            if (replacing_shas and self._has_recent_ancestor(entry.sha, replacing_shas)) or (
                is_long and change.new_blob in added_blobs
            ):
                change.limit_written_lines()
            elif is_long and hash(change.new_blob) in self._known_blobs:
                copy_candidates.append(change)
            added_blobs.add(change.new_blob)
        if copy_candidates and (parents := self._revisions[entry.sha].parents):
            tree_listing = self._git.try_run("ls-tree", "-r", "-z", parents[0])
            parent_blobs = {record.partition(b"\t")[0].rpartition(b" ")[2] for record in tree_listing.split(b"\0")}
            for change in copy_candidates:
                if change.new_blob in parent_blobs:
                    change.limit_written_lines()
        for change in entry.changes:
            self._known_blobs.add(hash(change.new_blob))
            if change.old_blob:
                self._replacements[hash(change.old_blob)] += ((entry.sha, hash(change.old_path)),)

    def _has_recent_ancestor(self, sha: str, candidate_shas: Set[str]) -> bool:
        min_time = self._revisions[sha].committed_at - RESTORE_WINDOW_SECONDS
        stack, visited = [sha], set()
        while stack:
            for parent in self._revisions[stack.pop()].parents:
                revision = self._revisions.get(parent)
                if revision and parent not in visited and revision.committed_at >= min_time:
                    if parent in candidate_shas:
                        return True
                    visited.add(parent)
                    stack.append(parent)
        return False

    def _find_unread_parents(self, shas: Set[str]) -> tuple[set[str], set[str]]:
        """Return the merges that directly precede `shas`, and the other commits that precede those or `shas`."""
        merge_shas: set[str] = set()
        base_shas: set[str] = set()
        stack = list(shas)
        while stack:
            for parent in self._revisions[stack.pop()].parents:
                if parent in shas or parent in merge_shas:
                    continue
                if (revision := self._revisions.get(parent)) and revision.is_merge:
                    merge_shas.add(parent)
                    stack.append(parent)
                else:
                    base_shas.add(parent)
        return merge_shas, base_shas

    def _load_merged_blobs(self, merge_shas: Set[str]) -> None:
        """A combined diff lists the files that differ from all parents."""
        fields = self._git.stream("log", "--no-walk", "--format=", "-c", *_RAW_ARGS, stdin=encode_lines(merge_shas))
        for field in fields:
            if field.lstrip(b"\n").startswith(b"::"):
                self._known_blobs.add(hash(field.split()[-2]))
                next(fields)

    def _load_trees(self, shas: Set[str]) -> None:
        args = ("rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=allow-any", "--stdin")
        self._known_blobs.update(map(hash, self._git.run(*args, stdin=encode_lines(shas)).split()))

    def _load_replacements(self, shas: Collection[str]) -> None:
        min_time = max(min(self._revisions[sha].committed_at for sha in shas) - RESTORE_WINDOW_SECONDS, 0)
        args = ("log", f"--max-age={min_time}", f"--format={REVISION_FORMAT}", *_RAW_ARGS)
        fields, sha = self._git.stream(*args, stdin=encode_lines(shas)), ""
        for field in fields:
            if field.startswith((b":", b"\n:")):
                _, _, old_blob, _, status = field.split()
                path = next(fields)
                if status != b"A":
                    self._replacements[hash(old_blob)] += ((sha, hash(path)),)
            else:
                sha, revision = parse_revision(field)
                self._revisions.setdefault(sha, revision)
