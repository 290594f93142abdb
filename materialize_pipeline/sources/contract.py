"""The interface that every source implements."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from enum import IntEnum
from typing import Protocol

from msgspec import Struct

from materialize_pipeline.domain.items import Item


class SourceRank(IntEnum):
    """The precedence of sources that set the same field of an item. The highest rank wins."""

    GIT = 1
    FILE = 2
    API = 3


class SyncBatch(Struct, frozen=True, kw_only=True):
    """One step of a sync. Its items are stored atomically, and its cursor is stored after them."""

    items: Iterable[Item]
    """May be lazy, and may raise. An unchanged item causes no write. If an id repeats, the last item wins."""
    cursor: str
    removed: Sequence[str] = ()
    """Ids that this source yielded earlier and no longer contains."""
    notes: Sequence[str] = ()
    """Warnings for the user, such as unreadable file sizes. Complete only after `items` is exhausted."""


class SyncState(Struct, frozen=True):
    """The stored state from which a source resumes."""

    cursor: str
    """Empty on the first sync."""
    get_ids: Callable[[], Set[str]]
    """Returns the ids stored for this source. After a crash, they can be ahead of `cursor`."""
    get_repos: Callable[[], Set[str]]
    """Returns the repository names stored for all sources."""
    get_items: Callable[[Collection[str]], Mapping[str, Item]] = lambda _: {}
    """Returns this source's own stored versions of the given ids."""


class Source(Protocol):
    """The constructor and `is_unchanged` must avoid heavy imports: a run without changes calls nothing else."""

    @property
    def name(self) -> str:
        """The registered name: an absolute path, `github:OWNER/REPO` or `jira:PROJECT`."""

    @property
    def rank(self) -> SourceRank: ...

    def is_unchanged(self, cursor: str) -> bool:
        """Return True only if a sync from `cursor` is certain to find no change. Makes no network request."""

    def read(self, stored: SyncState) -> Iterator[SyncBatch]:
        """Yield the changes since `stored.cursor`."""
