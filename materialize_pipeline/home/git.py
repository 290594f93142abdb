"""What the git repository around a home tracks, ignores and cleans."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# Git recognizes a repository by `HEAD`, `objects` and `refs`. Each directory has a file, so that copies keep it.
_STUB_FILES = {
    "HEAD": "ref: refs/heads/main\n",
    "objects/.keep": "",
    "refs/.keep": "",
    "materialize": "This empty repository keeps `git clean` from deleting the directory that contains it.\n",
}


def is_tracked(path: Path, variables: Mapping[str, str]) -> bool:
    if not (path.exists() and shutil.which("git")):
        return False
    argv = ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", "ls-files", "--", f":(icase){path.name}"]
    return bool(subprocess.run(argv, cwd=path.parent, env=variables, capture_output=True).stdout)


def has_stub_repository(directory: Path) -> bool:
    return os.path.exists(directory / ".git" / "materialize")  # noqa: PTH110  False if it is unreadable.


def create_stub_repository(directory: Path) -> None:
    """Make `directory` a nested repository, which `git clean` skips unless it is forced twice."""
    for name, text in _STUB_FILES.items():
        path = directory / ".git" / name
        if not path.exists() or (text and not path.stat().st_size):  # A full disk leaves it empty.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def exclude_from_work_tree(directory: Path) -> None:
    """List `directory` in `info/exclude` of the enclosing repository. Unlike a .gitignore, that survives a clean."""
    work_tree = next((parent for parent in directory.parents if (parent / ".git").exists()), None)
    if work_tree is None:
        return
    pattern = b"/%b/" % re.sub(rb"[\\*?\[]", rb"\\\g<0>", bytes(directory.relative_to(work_tree))).replace(b"\n", b"?")
    with suppress(OSError):  # The repository can be read-only, or another user's.
        git_directory = _resolve_git_directory(work_tree)
        exclude_file = git_directory / "info" / "exclude"
        content = exclude_file.read_bytes() if exclude_file.exists() else b""
        if (git_directory / "HEAD").is_file() and pattern not in content.splitlines():
            exclude_file.parent.mkdir(exist_ok=True)
            with exclude_file.open("ab") as file:
                file.write(b"\n%b\n" % pattern)


def _resolve_git_directory(work_tree: Path) -> Path:
    """Follow the `.git` file of a submodule, and also `commondir` of a linked worktree."""
    git_directory = work_tree / ".git"
    if git_directory.is_file():
        git_directory = work_tree / os.fsdecode(git_directory.read_bytes()).removeprefix("gitdir:").strip()
    if (common_file := git_directory / "commondir").is_file():
        git_directory /= os.fsdecode(common_file.read_bytes()).strip()
    return git_directory
