"""Items: the commits, pull requests and issues that sources provide.

Field names and order are stored, and are inputs of item digests.
"""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

ItemKind = Literal["issue", "pr", "commit"]

Mix = dict[str, float]
"""Weights that sum to 1, by subcategory (`quality.bugfix`). Empty when there is no mix."""

MIN_TIME, MAX_TIME = datetime(1970, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
"""The range of times that every store and report supports."""


class FileChange(Struct, frozen=True, array_like=True, gc=False):
    """One changed file. Both line counts are 0 for a binary file, or if they are unknown."""

    path: str
    added: int = 0
    deleted: int = 0
    generated: bool = False
    """True if the source marks the file as generated or vendored, for example through `.gitattributes`."""
    written_added: int | None = None
    """`added` without the lines that were generated, reformatted, moved or restored. None means all of `added`."""
    written_deleted: int | None = None
    """The same for `deleted`."""


class Review(Struct, frozen=True, array_like=True, gc=False):
    author: str
    submitted_at: datetime | None = None
    """Timezone-aware. None if unknown: the review then counts on the day when the pull request was merged."""


class BranchCommit(Struct, frozen=True, array_like=True, gc=False):
    """A commit of a branch that was squashed. It is no item. The line counts are those of `count_written_lines`."""

    author: str
    authored_at: datetime
    """With the author's UTC offset."""
    added: int = 0
    deleted: int = 0


class Item(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One source's version of an item, or the merge of all its sources' versions.

    An empty string or None means unset, and another source may supply the value. All ids are fully qualified.

    Two kinds are directives, and are never shown as items. A `link` either links the two ids in `closes`, or records
    that `commits` were merged from `branch`. A `delete` hides the item with the same `id`.

    A `worklog` is never shown as an item either. It records that `author` worked `seconds` on `issue`, starting at
    `created_at`.
    """

    id: str
    kind: ItemKind | Literal["link", "delete", "worklog"]
    repo: str = ""
    title: str = ""
    """For a commit, the first line of its message; the rest is `body`."""
    body: str = ""
    type: str = ""
    labels: tuple[str, ...] | None = None
    parent: str = ""
    """The id of the parent issue or epic. It provides context, and never creates a link."""
    parent_title: str = ""
    branch: str = ""
    """A pull request's source branch."""
    author: str = ""
    """`Name <address>`, a name, or a login."""
    is_bot: bool | None = None
    url: str = ""
    created_at: datetime | None = None
    """Always timezone-aware. For a commit, the author date with the author's UTC offset."""
    closed_at: datetime | None = None
    """When a pull request was merged, or an issue resolved."""
    updated_at: datetime | None = None
    done: bool | None = None
    """Whether a pull request is merged, or an issue resolved."""
    closes: tuple[str, ...] | None = None
    """The ids that this item closes according to the source's structured data. Excludes references in the text."""
    commits: tuple[str, ...] | None = None
    """The ids of the commits on a pull request's branch."""
    merge_commit: str = ""
    """The id of a pull request's merge commit, squash commit or last rebased commit."""
    files: tuple[FileChange, ...] | None = None
    reviews: tuple[Review, ...] | None = None
    """A pull request's reviews according to the source's structured data. Excludes trailers in the text."""
    branch_work: tuple[BranchCommit, ...] | None = None
    """For a squash commit, the commits of the branch that it replaces."""
    issue: str = ""
    """The id of a worklog's issue or pull request."""
    seconds: int | None = None
    """A worklog's duration."""
    cleared_fields: tuple[str, ...] | None = None
    """For an export, the fields that it contains and leaves empty. Its other empty fields are unknown.

    None for a complete record, which replaces its source's previous one. It is no input of the item's digest.
    """
