"""A temporary bare repository that shares only the object store of the user's repository, through git's alternates.

It has none of the user's configuration, hooks, filters, remotes, notes or replacement refs, so these cannot run
commands, fetch objects or alter git's output.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

from materialize_pipeline.sources.git.command import Git, encode_lines
from materialize_pipeline.sources.git.repository import RepositoryMetadata

_ISOLATION_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": None,
    "GIT_CONFIG_PARAMETERS": None,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": None,  # `replace_missing_objects` relies on replacement refs.
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_FLUSH": "0",
}
_SHA1_LENGTH = 40
_LISTED_SHA = re.compile(r"^[ \t]*([0-9a-f]{40,64})\b", re.MULTILINE)
_GENERATED_ATTRIBUTE_PATTERN = "linguist-(generated|vendored)|[-!]diff|binary"
_GENERATED_ATTRIBUTE_VALUES = {
    b"linguist-generated": (b"set", b"true"),
    b"linguist-vendored": (b"set", b"true"),
    b"diff": (b"unset",),
}


class IsolatedRepository:
    def __init__(
        self,
        directory: Path,
        user_git_directory: Path,
        tip: str,
        metadata: RepositoryMetadata,
        variables: Mapping[str, str],
    ) -> None:
        self._directory = directory
        self.tip = tip
        path_variables = dict.fromkeys(("GIT_DIR", "HOME", "XDG_CONFIG_HOME"), str(directory))
        self.git = Git(directory, variables, {**_ISOLATION_VARIABLES, **path_variables})
        object_format = "sha1" if len(tip) == _SHA1_LENGTH else "sha256"
        self.git.run("init", "--bare", "--template=", f"--object-format={object_format}")
        self._write_file("objects/info/alternates", os.fsencode(user_git_directory / "objects"))
        self._write_file("shallow", metadata.shallow)
        self.shallow_boundary = frozenset((metadata.shallow or b"").decode().split())
        """The shas of the commits whose parents a shallow clone lacks."""
        self.mailmap = self._install_mailmap(metadata)
        self.generated_attribute_lines = self._install_attributes(metadata)
        """The lines of all attribute files that could mark a file as generated."""
        ignore_revs = self.git.try_run("cat-file", "blob", f"{tip}:.git-blame-ignore-revs").decode(errors="replace")
        self.ignored_shas = frozenset(_LISTED_SHA.findall(ignore_revs.lower()))
        """The commits that `.git-blame-ignore-revs` lists at `tip`."""

    def find_generated_paths(self, paths: Collection[bytes]) -> set[bytes]:
        """Return those of `paths` that the attributes at `tip` mark as generated, vendored or `-diff`."""
        if not self.generated_attribute_lines or not paths:
            return set()
        attributes = [name.decode() for name in _GENERATED_ATTRIBUTE_VALUES]
        stdin = b"\0".join(paths) + b"\0"
        fields = self.git.try_run("check-attr", "--cached", "--stdin", "-z", *attributes, stdin=stdin).split(b"\0")
        records = batched(fields[:-1], 3, strict=True)
        return {path for path, attribute, value in records if value in _GENERATED_ATTRIBUTE_VALUES[attribute]}

    def find_commits(self, shas: Collection[str]) -> set[str]:
        """Return those of `shas` that the clone has, with their history. Pruning can leave a commit without it."""
        output = self.git.run("cat-file", "--batch-check=%(objectname)", stdin=encode_lines(shas)) if shas else b""
        present_shas = set(output.decode().splitlines()).intersection(shas)
        return {sha for sha in present_shas if self.git.try_run("rev-list", "--count", sha, f"^{self.tip}", "--")}

    def is_reachable(self, sha: str, tip_shas: Iterable[str]) -> bool:
        stdin = encode_lines([sha, *(f"^{tip_sha}" for tip_sha in tip_shas)])
        return not self.git.run("rev-list", "--max-count=1", "--stdin", stdin=stdin)

    def find_missing_objects(self, sha: str) -> set[str]:
        """Return the ids of the objects that are reachable from `sha` but absent from the clone."""
        args = ("--no-replace-objects", "rev-list", "--objects", "--no-object-names", "--missing=print", sha)
        return {line[1:].decode() for line in self.git.stream(*args, terminator=b"\n") if line.startswith(b"?")}

    def replace_missing_objects(self, object_ids: Set[str]) -> None:
        """Replace each object with a binary blob, so that git reports its path with no lines instead of failing."""
        blob_id = self._write_blob(b"\0")
        refs = "".join(f"{blob_id} refs/replace/{object_id}\n" for object_id in sorted(object_ids))
        self._write_file("packed-refs", refs.encode())

    def _install_mailmap(self, metadata: RepositoryMetadata) -> bytes:
        """Use the work tree's `.mailmap`, or else the one at `tip`. Return its content."""
        mailmap = metadata.mailmap
        if mailmap is None:
            mailmap = self.git.try_run("cat-file", "blob", f"{self.tip}:.mailmap")
        self._write_file("mailmap", mailmap)
        self.git.run("config", "mailmap.file", str(self._directory / "mailmap"))
        return mailmap

    def _install_attributes(self, metadata: RepositoryMetadata) -> bytes:
        """Load the attribute files at `tip` and those in `metadata`. Return `generated_attribute_lines`."""
        self.git.try_run("read-tree", self.tip)
        if metadata.attributes is not None:
            index_entry = f"100644,{self._write_blob(metadata.attributes)},.gitattributes"
            self.git.run("update-index", "--add", "--cacheinfo", index_entry)
        self._write_file("info/attributes", metadata.private_attributes)
        pattern = _GENERATED_ATTRIBUTE_PATTERN
        lines = self.git.try_run("grep", "--cached", "-aE", pattern, "--", ":(glob)**/.gitattributes")
        private_attributes = metadata.private_attributes or b""
        return lines + private_attributes if re.search(pattern.encode(), private_attributes) else lines

    def _write_blob(self, content: bytes) -> str:
        return self.git.run("hash-object", "-w", "--stdin", stdin=content).decode().strip()

    def _write_file(self, relative_path: str, content: bytes | None) -> None:
        if content is not None:
            path = self._directory / relative_path
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)


@contextmanager
def open_isolated_repository(
    user_git_directory: Path, tip: str, metadata: RepositoryMetadata, variables: Mapping[str, str]
) -> Iterator[IsolatedRepository]:
    with TemporaryDirectory(prefix="materialize-git-") as directory:
        yield IsolatedRepository(Path(directory), user_git_directory, tip, metadata, variables)
