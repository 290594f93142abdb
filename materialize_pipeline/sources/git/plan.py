"""Decides what a sync must read and remove, so that any sequence of syncs and crashes equals one clean sync."""

from collections.abc import Set
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.ids import format_commit_id
from materialize_pipeline.sources.git.branch_work import find_squashed_heads
from materialize_pipeline.sources.git.command import GitError
from materialize_pipeline.sources.git.cursor import GitCursor, SyncedTip, compute_versioned_digest
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository
from materialize_pipeline.sources.git.repository import RepositoryState
from materialize_pipeline.sources.git.retention import Retention, RetentionPolicy, replace_repo
from materialize_pipeline.sources.git.topology import (
    REVISION_FORMAT,
    BranchMerge,
    Revision,
    count_boundary_parents,
    find_branch_merges,
    find_first_parent_root,
    is_first_parent_ancestor,
    parse_revision,
    read_revisions,
)


class SyncPlan(Struct, frozen=True):
    tip: SyncedTip
    revisions: dict[str, Revision]
    merges: list[BranchMerge]
    shas_to_read: list[str]
    """The commits that are not stored, or whose stored item may be stale. Parents come first."""
    boundary_shas: set[str]
    """The commits that cannot be diffed, because a shallow clone lacks their parents."""
    item_ids: set[str]
    """The ids of all items of `revisions`."""
    retention: Retention = Retention()
    squashed_heads: dict[str, str] = {}
    """The head of the branch that each squash commit replaces, by the squash commit's sha."""
    is_store_valid: bool = True
    """False if stored commits are read again."""


def has_same_objects(repository: IsolatedRepository, cursor: GitCursor, packs_mtime_ns: int) -> bool:
    """Return True if no object has arrived since `cursor` that could change a stored commit's line counts."""
    if cursor.packs_mtime_ns == packs_mtime_ns:
        return True
    if cursor.tip and cursor.missing_object_count:
        with suppress(GitError):
            return len(repository.find_missing_objects(cursor.tip)) == cursor.missing_object_count
    return bool(cursor.tip) and not cursor.missing_object_count


def plan_sync(
    repository: IsolatedRepository,
    state: RepositoryState,
    cursor: GitCursor,
    stored_ids: Set[str],
    generated_paths: tuple[str, ...],
    *,
    is_store_valid: bool,
) -> SyncPlan:
    """Unless `is_store_valid`, stored commits are read again."""
    repo, earlier_tips = state.metadata.remote.repo, cursor.list_synced_tips()
    _, tip_revision = parse_revision(
        repository.git.run("log", "-1", f"--format={REVISION_FORMAT}", repository.tip, "--")
    )
    tip = SyncedTip(repository.tip, state.selection.ref, repo, tip_revision.committed_at)
    # The ref of a pull request can arrive after its squash commit, which only a walk of all history finds.
    if is_store_valid and not state.pull_refs and (plan := _plan_incremental_sync(repository, tip, cursor, stored_ids)):
        return plan
    revisions = read_revisions(repository, tip.sha, parse_squashes=bool(state.pull_refs))
    plan = _plan_revisions(repository, tip, revisions)
    root = find_first_parent_root(revisions, tip.sha)
    if root in plan.boundary_shas:  # Assume the history of the previous sync, until the clone is deepened.
        root = next((earlier.root for earlier in reversed(earlier_tips) if earlier.repo == repo), "")
    tip = replace(tip, root=root)
    policy = RetentionPolicy(repository, state.branches, tip, revisions, is_configured=state.selection.is_configured)
    retention = policy.apply(earlier_tips, stored_ids, plan.item_ids)
    # Retained items were not read again when the metadata changed, so they may be stale once they are back.
    if any(earlier.is_retained and earlier not in retention.retained_tips for earlier in earlier_tips):
        is_store_valid = False
    plan = replace(plan, tip=tip, retention=retention, is_store_valid=is_store_valid)
    if not plan.boundary_shas:  # Otherwise, the trunk's older commits would appear to be on the branches.
        plan = replace(plan, squashed_heads=find_squashed_heads(repo, state.pull_refs, revisions))
    if is_store_valid:
        valid_shas = {sha for sha in plan.shas_to_read if format_commit_id(repo, sha) in stored_ids}
        stored_heads = {sha: head for sha, head in plan.squashed_heads.items() if sha in valid_shas}
        if compute_branch_work_digest(stored_heads, generated_paths) != cursor.branch_work_digest:
            valid_shas -= stored_heads.keys()
        plan = replace(plan, shas_to_read=[sha for sha in plan.shas_to_read if sha not in valid_shas])
    if plan.boundary_shas or retention.has_unrelated_history:  # A stored merge is more complete, or is another one.
        plan = replace(plan, merges=[merge for merge in plan.merges if merge.get_item_id(repo) not in stored_ids])
    return plan


def compute_branch_work_digest(squashed_heads: dict[str, str], generated_paths: tuple[str, ...]) -> str:
    return compute_versioned_digest(sorted(squashed_heads.items()), generated_paths)


def map_to_stored_ids(plan: SyncPlan, stored_ids: Set[str]) -> dict[str, str]:
    """Return the id under which each stored item of `plan` is stored. It differs if the repository was renamed."""
    renamed_ids = {replace_repo(item_id, plan.tip.repo): item_id for item_id in plan.retention.removed_ids}
    return renamed_ids | {item_id: item_id for item_id in plan.item_ids & stored_ids}


def _plan_incremental_sync(
    repository: IsolatedRepository, tip: SyncedTip, cursor: GitCursor, stored_ids: Set[str]
) -> SyncPlan | None:
    """Walk only the new commits. Return None unless the last sync completed and the branch has only grown since."""
    if not cursor.tip or len(cursor.synced_tips) != 1 or cursor.item_count != len(stored_ids):
        return None
    try:
        revisions = read_revisions(repository, tip.sha, f"^{cursor.tip}")
    except GitError:  # `cursor.tip` was pruned.
        return None
    if not is_first_parent_ancestor(revisions, cursor.tip, tip.sha):
        return None
    plan = _plan_revisions(repository, replace(tip, root=cursor.synced_tips[0].root), revisions)
    return plan if plan.item_ids.isdisjoint(stored_ids) else None


def _plan_revisions(repository: IsolatedRepository, tip: SyncedTip, revisions: dict[str, Revision]) -> SyncPlan:
    """Return a plan that reads all of `revisions`."""
    parent_counts = count_boundary_parents(repository, revisions)
    shas = [sha for sha, revision in revisions.items() if not revision.is_merge and parent_counts.get(sha, 0) < 2]
    merges = find_branch_merges(revisions, tip.sha, tip.repo)
    return SyncPlan(
        tip=tip,
        revisions=revisions,
        merges=merges,
        shas_to_read=shas[::-1],
        boundary_shas={sha for sha, parent_count in parent_counts.items() if parent_count},
        item_ids={format_commit_id(tip.repo, sha) for sha in shas} | {merge.get_item_id(tip.repo) for merge in merges},
    )
