"""Selects the branch to sync. What is checked out matters only at the first sync."""

from collections.abc import Callable, Mapping, Set

from msgspec import Struct

from materialize_pipeline.graph.merge_messages import is_long_lived_branch

LOCAL_PREFIX, ORIGIN_PREFIX = "refs/heads/", "refs/remotes/origin/"
DETACHED_REF = "HEAD"
_TRUNK_NAMES = ("main", "master", "trunk")


class Branches(Struct, frozen=True):
    """The local branches and those of `origin`."""

    shas_by_ref: Mapping[str, str]
    origin_default_ref: str
    """The target of `origin/HEAD`, which `git clone` sets and `git remote add` does not."""
    checked_out_name: str
    """Empty if HEAD is detached or has no commit."""

    def find_ref(self, *names: str) -> str:
        """Return the ref of the first of `names` that exists, locally or else on origin. Return "" if none does."""
        return next((ref for name in names for ref in list_branch_refs(name) if ref in self.shas_by_ref), "")


class BranchSelection(Struct, frozen=True):
    ref: str
    """Empty if the branch of the earlier syncs is missing, and nothing is to be read."""
    sha: str
    pinned_name: str
    """The branch that later syncs read if neither the settings nor origin name one."""
    is_configured: bool = False
    note: str = ""


def list_branch_refs(name: str) -> tuple[str, str]:
    return LOCAL_PREFIX + name, ORIGIN_PREFIX + name


def get_branch_name(ref: str) -> str:
    return ref.removeprefix(LOCAL_PREFIX if ref.startswith(LOCAL_PREFIX) else ORIGIN_PREFIX)


def select_default_ref(branches: Branches, pinned_name: str, list_synced_refs: Callable[[], Set[str]]) -> str:
    """Return the ref to read if the settings name none, or "" if no branch qualifies.

    `list_synced_refs` returns the refs that contain the last synced commit, if a sync has recorded no `pinned_name`.
    """
    if branches.origin_default_ref:
        return branches.origin_default_ref
    refs, checked_out_name = branches.shas_by_ref, branches.checked_out_name
    has_origin_refs = any(ref.startswith(ORIGIN_PREFIX) for ref in refs)
    if pinned_name:  # If it is missing, it may have been renamed. A single-branch clone's topic is no substitute.
        is_only_branch = len(refs) == 1 and not has_origin_refs
        return branches.find_ref(pinned_name, *_TRUNK_NAMES, checked_out_name if is_only_branch else "")

    preferred_names = [checked_out_name if is_long_lived_branch(checked_out_name) else "", *_TRUNK_NAMES, "develop"]
    synced_names = set(map(get_branch_name, list_synced_refs()))
    if ref := branches.find_ref(*(name for name in (*preferred_names, checked_out_name) if name in synced_names)):
        return ref
    if has_origin_refs:  # One of these is most likely origin's default branch.
        preferred_names = [name for name in preferred_names if ORIGIN_PREFIX + name in refs]
    elif checked_out_name and not synced_names:
        return LOCAL_PREFIX + checked_out_name
    all_names = set(map(get_branch_name, refs))
    only_name = all_names.pop() if len(all_names) == 1 else ""
    return branches.find_ref(*preferred_names, *sorted(synced_names), checked_out_name, only_name)


def describe_selection(branches: Branches, ref: str, sha: str) -> str:
    """Return a note if `ref` is not what is checked out."""
    name, short_ref = get_branch_name(ref), ref.removeprefix(LOCAL_PREFIX).removeprefix("refs/remotes/")
    if ref == DETACHED_REF or (name == branches.checked_out_name and branches.shas_by_ref[LOCAL_PREFIX + name] == sha):
        return ""
    if name == branches.checked_out_name:
        return f"Read {short_ref} as last fetched, which differs from the local {name}. Unpushed commits are not read."
    return f"Read the branch {short_ref}, which is not checked out. The setting git.branches selects another."
