"""The git source's sync state."""

from typing import Self

import msgspec
from msgspec import Struct, field

from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.sources.git.remote import Remote

READER_VERSION = 2
"""Increment when the same repository would produce different items."""


class SyncedTip(Struct, frozen=True, omit_defaults=True):
    """A commit whose history is stored. Stored as JSON: the keys must not change. An empty field is unknown."""

    sha: str
    ref: str = ""
    repo: str = ""
    committed_at: int = 0
    root: str = ""
    """The oldest commit of its first-parent history, which identifies the repository."""
    is_retained: bool = False
    """True if a later sync did not find it on its branch, and knew of no rewrite."""


class GitCursor(Struct, frozen=True):
    """Stored as JSON: the keys must not change."""

    tip: str = ""
    """The last synced commit. Empty while a sync is in progress, when the stored items may mix two histories."""
    metadata_digest: str = field(default="", name="surroundings")
    """The digest of the branch selection and of `RepositoryMetadata`, which is cheap to recompute."""
    reader_digest: str = field(default="", name="reading")
    """The digest of all inputs of a commit's item other than the commit. If it changes, all commits are read again."""
    item_count: int = field(default=0, name="items")
    missing_object_count: int = field(default=0, name="missing")
    packs_mtime_ns: int = field(default=0, name="packs")
    synced_tips: tuple[SyncedTip, ...] = ()
    """Every stored item is in the history of one of these. The last is that of the latest sync."""
    branch: str = ""
    """The branch to read if neither the settings nor origin name one."""
    remote: Remote | None = None
    """Names the repository while it has no origin URL, also after its directory is renamed."""
    branch_work_digest: str = ""
    """The digest of the inputs of the squash commits' `branch_work`. Empty if no sync has found a squashed branch."""

    def list_synced_tips(self) -> tuple[SyncedTip, ...]:
        """Release 0.1.0 stored only `tip`."""
        return self.synced_tips or ((SyncedTip(self.tip),) if self.tip else ())

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls) if text else cls()


def compute_versioned_digest(*inputs: object) -> str:
    return compute_digest((READER_VERSION, inputs))
