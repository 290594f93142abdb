"""Builds real git repositories, isolated from the developer's git configuration."""

import copy
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

ANN = "Ann Lee <ann@example.org>"
START = datetime(2024, 3, 1, 9, tzinfo=UTC)


class Repository:
    """A new repository on branch `main`. Default commit dates are a minute apart, so shas are reproducible."""

    def __init__(self, path, origin=None):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self._commit_count = 0
        self.run_git("init", "--quiet", "--initial-branch=main")
        if origin:
            self.run_git("remote", "add", "origin", origin)

    def run_git(self, *args, author=ANN, date=None, input=None):
        """Run git in the repository and return its stdout. `date` is a datetime or any format that git accepts."""
        name, _, address = author.partition(" <")
        date = str(date or START + timedelta(minutes=self._commit_count))
        variables = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            variables |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address[:-1], f"GIT_{role}_DATE": date}
        argv = ["git", "-c", "maintenance.auto=false", *map(str, args)]
        result = subprocess.run(argv, cwd=self.path, env=variables, input=input, capture_output=True)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return result.stdout.decode(errors="replace").strip()

    def commit(self, message, files=None, author=ANN, date=None):
        """Commit `files` (path to text, bytes, or None to delete), by default a new one-line file. Return the sha."""
        self._commit_count += 1
        if files is None:
            files = {f"file{self._commit_count}.py": f"{self._commit_count}\n"}
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.run_git("add", "--all")
        options = ("--quiet", "--allow-empty", "--allow-empty-message", "--cleanup=verbatim", "--file=-")
        encoded_message = message if isinstance(message, bytes) else message.encode()
        self.run_git("commit", *options, author=author, date=date, input=encoded_message)
        return self.run_git("rev-parse", "HEAD")

    def clone(self, path, *options):
        """Replace `path` by a clone, which has only the objects that its refs need. Its commits continue the dates."""
        shutil.rmtree(path, ignore_errors=True)
        self.run_git("config", "uploadpack.allowFilter", "true")
        self.run_git("clone", "--quiet", *options, self.path.as_uri(), path)
        clone = copy.copy(self)
        clone.path = Path(path)
        return clone

    def merge(self, branch, message=None, author=ANN, date=None):
        """Merge `branch` into the current branch without fast-forwarding. Return the merge commit's sha."""
        self._commit_count += 1
        message = message or f"Merge branch '{branch}'"
        self.run_git("merge", "--quiet", "--no-ff", "--message", message, branch, author=author, date=date)
        return self.run_git("rev-parse", "HEAD")
