"""Decides which synced commits are deleted. Only a known rewrite deletes: a clone that lacks a commit does not."""

from collections.abc import Iterable, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.ids import CommitId, NumberId, parse_item_id
from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.graph.paths import get_written_lines
from materialize_pipeline.sources.git.branch import (
    DETACHED_REF,
    ORIGIN_PREFIX,
    Branches,
    get_branch_name,
    list_branch_refs,
)
from materialize_pipeline.sources.git.cursor import SyncedTip
from materialize_pipeline.sources.git.isolated_repository import IsolatedRepository
from materialize_pipeline.sources.git.topology import Revision, list_item_ids, read_revisions


class Retention(Struct, frozen=True):
    removed_ids: set[str] = set()
    retained_tips: tuple[SyncedTip, ...] = ()
    has_unrelated_history: bool = False
    """True if a retained tip is of another repository, which was at the same path."""


class RetentionPolicy:
    def __init__(
        self,
        repository: IsolatedRepository,
        branches: Branches,
        tip: SyncedTip,
        revisions: dict[str, Revision],
        *,
        is_configured: bool,
    ) -> None:
        """`revisions` is all of `tip`'s history that the clone has. `is_configured` if the settings name its branch."""
        self._repository, self._branches, self._tip, self._revisions = repository, branches, tip, revisions
        self._is_configured = is_configured
        self._is_truncated = not repository.shallow_boundary.isdisjoint(revisions)

    def apply(self, earlier_tips: Sequence[SyncedTip], stored_ids: Set[str], item_ids: Set[str]) -> Retention:
        """`item_ids` are the items of `revisions`. `stored_ids` are those of `earlier_tips`."""
        repo = self._tip.repo
        absent_ids = stored_ids - item_ids
        # A repository whose origin has changed stores the same items under its new name.
        renamed_ids = {item_id for item_id in absent_ids if replace_repo(item_id, repo) in item_ids}
        renamed_commit_ids = {item_id for item_id in renamed_ids if isinstance(parse_item_id(item_id), CommitId)}
        renamed_repos = set(map(get_repo, renamed_commit_ids))
        renamed_ids = {item_id for item_id in renamed_ids if get_repo(item_id) in renamed_repos}

        absent_tips = [tip for tip in earlier_tips if tip.sha not in self._revisions]
        readable_shas = self._repository.find_commits([tip.sha for tip in absent_tips])
        has_new_commits = any(isinstance(parse_item_id(item_id), CommitId) for item_id in item_ids - stored_ids)
        dropped_tips = [tip for tip in absent_tips if tip.sha in readable_shas and self._was_dropped(tip)] + [
            tip
            for tip in absent_tips
            if tip.sha not in readable_shas
            and self._was_superseded(tip, has_new_commits=has_new_commits, is_latest=tip == earlier_tips[-1])
        ]
        is_related = bool(earlier_tips or renamed_ids) or not stored_ids.isdisjoint(item_ids)
        if len(dropped_tips) == len(absent_tips) and is_related and not self._is_truncated:
            return Retention(set(absent_ids))

        # Some absent items stay. The others can be told from them only while the clone has their commits.
        dropped_tips = [tip for tip in dropped_tips if tip.sha in readable_shas]
        retained_tips = tuple(replace(tip, is_retained=True) for tip in absent_tips if tip not in dropped_tips)
        exclusions = [f"^{tip.sha}" for tip in retained_tips if tip.sha in readable_shas]
        removed_ids = renamed_ids
        for tip in dropped_tips:
            revisions = read_revisions(self._repository, tip.sha, f"^{self._tip.sha}", *exclusions)
            removed_ids |= list_item_ids(revisions, tip.sha, tip.repo or repo) & absent_ids
        is_unrelated = not self._is_truncated and any(
            tip.root and tip.root not in self._revisions for tip in retained_tips
        )
        return Retention(removed_ids, retained_tips, is_unrelated)

    def _was_dropped(self, earlier: SyncedTip) -> bool:
        """Return whether the branch has moved away from `earlier`, a commit that the clone still has."""
        if not self._is_divergence_visible(earlier):
            return False
        if self._is_deselected(earlier):
            return True
        refs: Iterable[str]
        if not earlier.ref:  # Release 0.1.0 read HEAD, and did not record its branch.
            refs = self._branches.shas_by_ref
        elif earlier.ref == DETACHED_REF or get_branch_name(earlier.ref) != get_branch_name(self._tip.ref):
            return False
        elif earlier.ref == self._tip.ref and earlier.ref.startswith(ORIGIN_PREFIX):
            return True
        else:  # It may be waiting to be pushed or pulled.
            refs = list_branch_refs(get_branch_name(earlier.ref))
        shas = [sha for ref in refs if (sha := self._branches.shas_by_ref.get(ref))]
        return not self._repository.is_reachable(earlier.sha, shas)

    def _was_superseded(self, earlier: SyncedTip, *, has_new_commits: bool, is_latest: bool) -> bool:
        """Return whether the same history went on without `earlier`, a commit that the clone lacks."""
        tip = self._tip
        is_same_history = earlier.repo == tip.repo and earlier.root in self._revisions
        is_same_ref = earlier.ref == tip.ref != DETACHED_REF
        # An older clone has no new commits, or only ones from before a rewrite. Unless `earlier` is the latest
        # synced tip, the new commits may be stored already.
        is_newer = (has_new_commits and tip.committed_at >= earlier.committed_at) or (
            not is_latest and tip.committed_at > earlier.committed_at
        )
        return is_same_history and (self._is_deselected(earlier) or (is_same_ref and is_newer))

    def _is_deselected(self, earlier: SyncedTip) -> bool:
        """Return whether the settings now name another branch than that of `earlier`."""
        return self._is_configured and get_branch_name(earlier.ref) != get_branch_name(self._tip.ref)

    def _is_divergence_visible(self, earlier: SyncedTip) -> bool:
        """Return False if a shallow boundary on either side could hide that `earlier` is an ancestor of the tip."""
        if not self._is_truncated:
            return True
        shas = self._repository.git.run("rev-list", f"{earlier.sha}...{self._tip.sha}", "--").decode().split()
        return self._repository.shallow_boundary.isdisjoint(shas)


def get_repo(item_id: str) -> str:
    parsed_id = parse_item_id(item_id)
    return parsed_id.repo if isinstance(parsed_id, CommitId | NumberId) else ""


def replace_repo(item_id: str, repo: str) -> str:
    parsed_id = parse_item_id(item_id)
    return str(replace(parsed_id, repo=repo)) if isinstance(parsed_id, CommitId | NumberId) else item_id


def keep_known_facts(item: Item, stored_item: Item | None, *, is_clone_complete: bool) -> Item:
    """Return `item` with what only the clone of `stored_item` could show: files, cleaned sizes, a squashed branch."""
    if not stored_item:
        return item
    item = replace(item, branch_work=item.branch_work or stored_item.branch_work)
    files, stored_files = item.files or (), stored_item.files or ()
    if is_clone_complete or _measure_completeness(files) >= _measure_completeness(stored_files):
        return item
    marked_paths = {file.path for file in files if file.generated}
    return replace(
        item, files=tuple(replace(file, generated=file.generated or file.path in marked_paths) for file in stored_files)
    )


def _measure_completeness(files: Sequence[FileChange]) -> tuple[int, bool, int]:
    """Missing objects hide changed lines, and missing history hides that lines were restored."""
    changed_count = sum(file.added + file.deleted for file in files)
    written_count = sum(sum(get_written_lines(file)) for file in files)
    return changed_count, bool(files), -written_count
