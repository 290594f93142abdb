"""The `Source` implementation: executes a sync plan in batches."""

from collections.abc import Collection, Iterator, Set
from pathlib import Path

from msgspec.structs import replace

from materialize_pipeline.domain.ids import CommitId, parse_item_id
from materialize_pipeline.domain.items import Item
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SourceRank, SyncBatch, SyncState
from materialize_pipeline.sources.git.blob_reader import BlobReader, open_blob_reader
from materialize_pipeline.sources.git.branch_work import add_branch_work, list_branch_commits
from materialize_pipeline.sources.git.command import GitError
from materialize_pipeline.sources.git.cursor import GitCursor, compute_versioned_digest
from materialize_pipeline.sources.git.field_reader import MAX_FIELD_BYTES
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository, open_isolated_repository
from materialize_pipeline.sources.git.item_reader import ItemReader
from materialize_pipeline.sources.git.log import MAX_COMMIT_FILES, LogEntry
from materialize_pipeline.sources.git.plan import (
    SyncPlan,
    compute_branch_work_digest,
    has_same_objects,
    map_to_stored_ids,
    plan_sync,
)
from materialize_pipeline.sources.git.remote import Remote
from materialize_pipeline.sources.git.repository import RepositoryState, UserRepository
from materialize_pipeline.sources.git.retention import keep_known_facts
from materialize_pipeline.text import format_count

MAX_BATCH_COMMITS = 10_000
MAX_BATCH_BYTES = 25_000_000


class GitSource:
    rank = SourceRank.GIT

    def __init__(self, path: Path, settings: Settings, known_roots: Collection[str] = ()) -> None:
        """`known_roots` are registered paths. If one has lost its `.git`, no enclosing repository is opened for it."""
        self._variables = settings.environment.variables
        self._generated_paths = settings.graph.generated_paths
        self._repository = UserRepository(path, settings, known_roots)
        # Rejects an empty repository or a missing branch before it is registered.
        self._repository.read_state(GitCursor())
        self.name = str(self._repository.root)

    def is_unchanged(self, cursor: str) -> bool:
        previous = GitCursor.decode(cursor)
        if previous.missing_object_count and previous.packs_mtime_ns != self._repository.get_packs_mtime_ns():
            return False
        return previous.metadata_digest == self._compute_state_digest(self._repository.read_state(previous))

    def read(self, stored: SyncState) -> Iterator[SyncBatch]:
        previous, stored_ids = GitCursor.decode(stored.cursor), stored.get_ids()
        if self._repository.has_other_history(previous):
            previous = replace(previous, branch="", remote=None)
        elif not previous.remote:
            previous = replace(previous, remote=_infer_remote(stored_ids))
        state = self._repository.read_state(previous)
        if not state.selection.ref:
            cursor = replace(previous, metadata_digest=self._compute_state_digest(state))
            yield SyncBatch(items=(), cursor=cursor.encode(), notes=[state.selection.note])
            return
        git_directory, tip = self._repository.git_directory, state.selection.sha
        try:
            with (
                open_isolated_repository(git_directory, tip, state.metadata, self._variables) as repository,
                open_blob_reader(repository.git) as blobs,
            ):
                yield from self._read_batches(repository, blobs, state, previous, stored, stored_ids)
        except GitError as error:
            raise PipelineError(f"git cannot read {self.name}: {error}. Check it with `git fsck`.") from None

    def _compute_state_digest(self, state: RepositoryState) -> str:
        branch_work_inputs = state.pull_refs and (state.pull_refs, self._generated_paths)
        return compute_versioned_digest(state.selection, state.metadata, branch_work_inputs)

    def _read_batches(
        self,
        repository: IsolatedRepository,
        blobs: BlobReader,
        state: RepositoryState,
        previous: GitCursor,
        stored: SyncState,
        stored_ids: Set[str],
    ) -> Iterator[SyncBatch]:
        metadata, packs_mtime_ns = state.metadata, self._repository.get_packs_mtime_ns()
        reader_digest = compute_versioned_digest(
            metadata.remote,
            metadata.shallow,
            repository.mailmap,
            repository.generated_attribute_lines,
            sorted(repository.ignored_shas),
        )
        is_store_valid = not stored_ids or (
            previous.reader_digest == reader_digest and has_same_objects(repository, previous, packs_mtime_ns)
        )
        plan = plan_sync(repository, state, previous, stored_ids, self._generated_paths, is_store_valid=is_store_valid)
        reader = ItemReader(repository, blobs, metadata.remote, plan.revisions)
        if stored_ids and (previous.missing_object_count or not previous.tip):
            reader.detect_missing_objects()

        # Stored before any item, so that a crash is detected even if the branch is then reset to the previous tip.
        in_progress_cursor = GitCursor(
            reader_digest=reader_digest if plan.is_store_valid else "",
            packs_mtime_ns=packs_mtime_ns,
            synced_tips=tuple(dict.fromkeys((*previous.list_synced_tips(), plan.tip))),
            branch=state.selection.pinned_name,
            remote=metadata.remote,
            branch_work_digest=previous.branch_work_digest,
        )
        yield SyncBatch(items=(), cursor=in_progress_cursor.encode())
        previous_ids = map_to_stored_ids(plan, stored_ids)
        branches = list_branch_commits(repository, state, plan.squashed_heads, plan.shas_to_read)

        def build_items(entries: list[LogEntry]) -> list[Item]:
            items = add_branch_work(reader.build_commit_items(entries), reader, branches, self._generated_paths)
            is_complete = not (plan.boundary_shas or reader.missing_objects)
            if is_complete and not previous.branch_work_digest:
                return items
            stored_items = stored.get_items([previous_ids[item.id] for item in items if item.id in previous_ids])
            return [
                keep_known_facts(item, stored_items.get(previous_ids.get(item.id, "")), is_clone_complete=is_complete)
                for item in items
            ]

        entries: list[LogEntry] = []
        byte_count = 0
        for entry in reader.iter_log_entries(plan.shas_to_read, plan.boundary_shas):
            if len(entries) >= MAX_BATCH_COMMITS or byte_count >= MAX_BATCH_BYTES:
                yield SyncBatch(items=build_items(entries), cursor=in_progress_cursor.encode())
                entries, byte_count = [], 0
            entries.append(entry)
            byte_count += entry.estimate_bytes()
        final_cursor = replace(
            in_progress_cursor,
            tip=repository.tip,
            metadata_digest=self._compute_state_digest(state),
            reader_digest=reader_digest,
            item_count=len((stored_ids | plan.item_ids) - plan.retention.removed_ids),
            missing_object_count=len(reader.missing_objects),
            synced_tips=(*plan.retention.retained_tips, plan.tip),
        )
        if plan.squashed_heads:
            branch_work_digest = compute_branch_work_digest(plan.squashed_heads, self._generated_paths)
            final_cursor = replace(final_cursor, branch_work_digest=branch_work_digest)
        yield SyncBatch(
            items=build_items(entries) + reader.read_merge_items(plan.merges),
            cursor=final_cursor.encode(),
            removed=sorted(plan.retention.removed_ids),
            notes=list(_iter_notes(state, plan, reader, stored_ids)),
        )


def _infer_remote(stored_ids: Set[str]) -> Remote | None:
    """Recover the repository's name, which a cursor of release 0.1.0 lacks."""
    repos = {parsed_id.repo for parsed_id in map(parse_item_id, stored_ids) if isinstance(parsed_id, CommitId)}
    return Remote(repos.pop()) if len(repos) == 1 else None


def _iter_notes(state: RepositoryState, plan: SyncPlan, reader: ItemReader, stored_ids: Set[str]) -> Iterator[str]:
    repo, retention = plan.tip.repo, plan.retention
    if state.selection.note:
        yield state.selection.note
    if plan.boundary_shas:
        yield (
            f"{repo} is a shallow clone: older commits are missing, and its oldest commits count 0 lines, unless they "
            "were synced before. Run `git fetch --unshallow` to get the full history."
        )
    elif retention.retained_tips and (retained_count := len(stored_ids - plan.item_ids - retention.removed_ids)):
        origin = "another repository at this path" if retention.has_unrelated_history else "commits outside this branch"
        yield (
            f"Kept {format_count(retained_count, 'item')} that earlier syncs read from {origin}. "
            "To delete them, run `sources remove` on this source and sync it again."
        )
    if reader.truncated_count:
        yield (
            f"Truncated {format_count(reader.truncated_count, 'commit')} of {repo} to {MAX_FIELD_BYTES:,} bytes of "
            f"message and {MAX_COMMIT_FILES:,} files."
        )
    if reader.missing_objects:
        yield (
            f"{repo} lacks {len(reader.missing_objects):,} of its blobs or trees, so changes to them count 0 lines, "
            "unless they were synced before. Use a full clone to count the lines."
        )
    if reader.invalid_date_count:
        yield (
            f"{repo} has {reader.invalid_date_count:,} commits with an author date outside 1971-2099. "
            "Their committer date is used."
        )
