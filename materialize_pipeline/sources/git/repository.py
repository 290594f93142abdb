"""Locates the user's repository and reads its current state. No other module runs git inside that repository."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.git.branch import (
    DETACHED_REF,
    LOCAL_PREFIX,
    ORIGIN_PREFIX,
    Branches,
    BranchSelection,
    describe_selection,
    get_branch_name,
    select_default_ref,
)
from materialize_pipeline.sources.git.command import Git, GitError
from materialize_pipeline.sources.git.cursor import GitCursor
from materialize_pipeline.sources.git.remote import Remote, parse_remote

PULL_REF_PATTERN = re.compile(
    r"refs/(?:remotes/(?:[^/]+/)?)?(?:pull|pull-requests|pr|(?P<gitlab>merge-requests|mr))"
    r"/(?P<number>[0-9]{1,9})(?:/head|/from)?"
)
_PULL_REF_NAMESPACES = ("refs/pull", "refs/pull-requests", "refs/merge-requests", "refs/remotes")


class RepositoryMetadata(Struct, frozen=True):
    """The state outside the commits that affects their items. A file's content is None if it does not exist.

    The field names and order are inputs of a stored digest.
    """

    remote: Remote
    shallow: bytes | None
    mailmap: bytes | None
    attributes: bytes | None
    """The `.gitattributes` at the root of the work tree."""
    private_attributes: bytes | None
    """`info/attributes` in the git directory."""


class RepositoryState(Struct, frozen=True):
    branches: Branches
    selection: BranchSelection
    metadata: RepositoryMetadata
    pull_refs: dict[str, str]
    """The sha of each ref that is the head of a pull request."""


class UserRepository:
    def __init__(self, path: Path, settings: Settings, known_roots: Collection[str] = ()) -> None:
        """`path` may be a subdirectory. `known_roots` are directories that were repositories of their own."""
        path = settings.environment.resolve_path(str(path)).resolve()
        if not path.is_dir():
            raise InputError(f"{path} is not a directory. Specify a git work tree or a bare repository.")
        self._git = Git(path, settings.environment.variables)
        self._configured_branches = {name.lower(): branch for name, branch in settings.git.branches.items()}
        try:
            output = self._git.run("rev-parse", "--git-common-dir", "--is-inside-work-tree", "--show-cdup")
        except GitError as error:  # The exit status is 128 for every cause, such as untrusted ownership.
            raise InputError(
                f"{path} is not a git repository, or git cannot open it. Specify a work tree or a bare repository. "
                f"git reported: {error}"
            ) from None
        common_directory, is_inside_work_tree, *path_to_root = os.fsdecode(output).splitlines()
        self.git_directory = (path / common_directory).resolve()
        """Contains the objects. For a linked work tree, it is the main repository's."""
        if is_inside_work_tree == "true":
            self.root = path.joinpath(*path_to_root).resolve()
        else:
            self.root = self.git_directory.parent if self.git_directory.name == ".git" else self.git_directory
        for directory in (path, *path.parents):
            if self.root in directory.parents and (str(directory) in known_roots or (directory / ".git").exists()):
                raise InputError(
                    f"{directory} is no longer a git repository: its .git is missing or damaged. The enclosing "
                    f"repository {self.root} is not read in its place. Restore it, or run `sources remove` on it."
                )

    def read_state(self, cursor: GitCursor) -> RepositoryState:
        url = self._git.try_run("config", "--get", "remote.origin.url").decode(errors="replace").strip()
        directory_name = self.git_directory.parent.name if self.git_directory.name == ".git" else self.root.name
        remote = parse_remote(url, os.fsencode(directory_name).decode(errors="replace"), cursor.remote)
        branches = self._read_branches()
        metadata = RepositoryMetadata(
            remote=remote,
            shallow=_read_regular_file(self.git_directory / "shallow"),
            mailmap=_read_regular_file(self.root / ".mailmap"),
            attributes=_read_regular_file(self.root / ".gitattributes"),
            private_attributes=_read_regular_file(self.git_directory / "info/attributes"),
        )
        return RepositoryState(
            branches, self._select_branch(remote.repo, branches, cursor), metadata, self._read_pull_refs()
        )

    def has_other_history(self, cursor: GitCursor) -> bool:
        """Return whether this is a complete clone without the first and the last commit of the latest sync."""
        if not cursor.synced_tips or not (tip := cursor.synced_tips[-1]).root:
            return False
        is_shallow = (self.git_directory / "shallow").exists()
        return not (is_shallow or self._resolve_commit(tip.root) or self._resolve_commit(tip.sha))

    def get_packs_mtime_ns(self) -> int:
        """Return the modification time of the pack directory, which changes when a partial clone fetches objects."""
        directory = self.git_directory / "objects/pack"
        return directory.stat().st_mtime_ns if directory.exists() else 0

    def _read_pull_refs(self) -> dict[str, str]:
        output = self._git.run("for-each-ref", "--format=%(refname) %(objectname)", *_PULL_REF_NAMESPACES)
        pairs = (line.decode(errors="replace").split(" ") for line in output.splitlines())
        return {ref: sha for ref, sha in pairs if PULL_REF_PATTERN.fullmatch(ref)}

    def _read_branches(self) -> Branches:
        shas_by_ref, origin_default_ref, checked_out_name = {}, "", ""
        args = (
            "for-each-ref",
            "--format=%(refname)%00%(objectname)%00%(symref)%00%(HEAD)",
            LOCAL_PREFIX,
            ORIGIN_PREFIX,
        )
        for line in self._git.run(*args).splitlines():
            ref, sha, target_ref, head_marker = line.decode(errors="replace").split("\0")
            if ref == f"{ORIGIN_PREFIX}HEAD":
                origin_default_ref = target_ref
            else:
                shas_by_ref[ref] = sha
            if head_marker == "*":
                checked_out_name = get_branch_name(ref)
        return Branches(shas_by_ref, origin_default_ref if origin_default_ref in shas_by_ref else "", checked_out_name)

    def _select_branch(self, repo: str, branches: Branches, cursor: GitCursor) -> BranchSelection:
        keys = (repo, str(self.root).lower(), self.root.name.lower())
        if name := next((self._configured_branches[key] for key in keys if key in self._configured_branches), None):
            return self._select_configured_branch(name, branches, cursor)
        if ref := select_default_ref(branches, cursor.branch, lambda: self._list_refs_containing(cursor.tip)):
            sha = branches.shas_by_ref[ref]
            pinned_name = cursor.branch if cursor.branch and not branches.origin_default_ref else get_branch_name(ref)
            return BranchSelection(ref, sha, pinned_name, note=describe_selection(branches, ref, sha))
        if cursor.branch:
            note = (
                f"The branch {cursor.branch} is missing, so nothing was read, and its items stay. "
                "Fetch it, or select another in the setting git.branches."
            )
            return BranchSelection("", "", cursor.branch, note=note)
        if sha := self._resolve_commit(DETACHED_REF):
            return BranchSelection(DETACHED_REF, sha, "")
        if self._git.try_run("for-each-ref", "--count=1"):
            raise InputError(f"{self.root} has no commits on HEAD. Specify its branch in the setting git.branches.")
        raise InputError(f"{self.root} is an empty repository. Create a commit, or specify another source.")

    def _select_configured_branch(self, name: str, branches: Branches, cursor: GitCursor) -> BranchSelection:
        """`name` may be any revision, such as a tag."""
        for ref in (LOCAL_PREFIX + name, f"refs/remotes/{name}", name, ORIGIN_PREFIX + name):
            if sha := self._resolve_commit(ref):
                pinned_name = cursor.branch or (get_branch_name(ref) if ref in branches.shas_by_ref else "")
                return BranchSelection(ref, sha, pinned_name, True, describe_selection(branches, ref, sha))
        raise InputError(f"{self.root} has no branch {name!r}. Fetch it, or correct the setting git.branches.")

    def _list_refs_containing(self, sha: str) -> set[str]:
        args = ("for-each-ref", "--format=%(refname)", f"--contains={sha}", LOCAL_PREFIX, ORIGIN_PREFIX)
        return set(self._git.try_run(*args).decode(errors="replace").split()) if sha else set()

    def _resolve_commit(self, revision: str) -> str:
        """Return the sha, or "" if the clone has no such commit."""
        args = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return self._git.try_run(*args).decode().strip()


def _read_regular_file(path: Path) -> bytes | None:
    """Like git, ignore a symbolic link, which could point outside the repository."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None
