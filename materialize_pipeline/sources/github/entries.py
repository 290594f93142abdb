"""Converts a GitHub issue or pull request (an entry) to an item, from GraphQL, `gh --json` or the REST API."""

import re
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, field

from materialize_pipeline.domain.ids import format_number_id
from materialize_pipeline.domain.items import Item, Review
from materialize_pipeline.identity.bots import has_bot_suffix, normalize_bot_login
from materialize_pipeline.sources.normalization import normalize_commit_id, normalize_repo, parse_iso_timestamp

type EntryNumber = Annotated[int, Meta(ge=0, lt=2**31)]

ABANDONED_STATE_REASONS = {"not_planned", "duplicate"}
_ENTRY_URL = re.compile(r"/(?P<repo>[^/]+/[^/]+)/(?P<collection>issues|pulls?)/[0-9]+$")


class PageInfo(Struct, frozen=True):
    hasNextPage: bool = False
    endCursor: str | None = None


class Connection[T](Struct, frozen=True):
    """GraphQL's paginated list. `gh` writes a plain list of the nodes instead."""

    nodes: list[T | None]
    pageInfo: PageInfo = PageInfo()
    totalCount: int = 0


class NamedObject(Struct, frozen=True):
    name: str | None = None


class Actor(Struct, frozen=True):
    login: str | None = None
    name: str | None = None
    type: str | None = None
    typename: str | None = field(default=None, name="__typename")
    has_bot_flag: bool = field(default=False, name="is_bot")

    @property
    def is_bot(self) -> bool:
        return self.has_bot_flag or "Bot" in (self.type, self.typename) or has_bot_suffix(self.login or "")

    def format_author(self) -> str:
        """Use git's author format, so that a person's commits and pull requests resolve to one identity."""
        if self.is_bot and self.login:
            return normalize_bot_login(self.login)
        if self.login and self.name:
            return f"{self.name.partition('<')[0].strip()} <{self.login}@users.noreply.github.com>"
        return self.login or self.name or ""


class Commit(Struct, frozen=True):
    oid: str = ""
    commit: Commit | None = None


class Branch(Struct, frozen=True):
    ref: str | None = None


class ReviewEntry(Struct, frozen=True):
    author: Actor | str | None = None
    """None for a deleted account."""
    state: str | None = None
    submittedAt: str | None = None


class PullRequestSummary(Struct, frozen=True):
    merged_at: str | UnsetType | None = UNSET


class EntryReference(Struct, frozen=True, kw_only=True):
    number: EntryNumber
    title: str | None = None
    url: str | None = None
    html_url: str | None = None

    @property
    def url_match(self) -> re.Match[str] | None:
        return _ENTRY_URL.search(self.html_url or self.url or "")

    @property
    def repo(self) -> str:
        """The repository in the entry's URL, or the empty string."""
        return normalize_repo(url_match["repo"]) if (url_match := self.url_match) else ""


class Entry(EntryReference, frozen=True, kw_only=True):
    """Field names are the JSON keys: camel case in GraphQL and `gh`, snake case in the REST API."""

    id: str | int | None = None
    body: str | None = None
    state: str | None = None
    labels: list[NamedObject | str] | Connection[NamedObject] | None = None

    author: Actor | str | None = None
    createdAt: str | None = None
    updatedAt: str | None = None
    closedAt: str | UnsetType | None = UNSET
    stateReason: str | None = None
    issueType: NamedObject | None = None
    parent: EntryReference | None = None
    mergedAt: str | UnsetType | None = UNSET
    mergeCommit: Commit | None = None
    headRefName: str | None = None
    baseRefName: str | None = None
    isDraft: bool | None = None
    commits: list[Commit] | Connection[Commit] | int | None = None
    closingIssuesReferences: list[EntryReference] | Connection[EntryReference] | None = None
    reviews: list[ReviewEntry] | Connection[ReviewEntry] | None = None
    latestReviews: list[ReviewEntry] | Connection[ReviewEntry] | None = None

    user: Actor | str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    closed_at: str | UnsetType | None = UNSET
    state_reason: str | None = None
    type: NamedObject | str | None = None
    pull_request: PullRequestSummary | None = None
    merged: bool | None = None
    merged_at: str | UnsetType | None = UNSET
    merge_commit_sha: str | None = None
    head: Branch | None = None

    def to_item(self, repo: str) -> Item:
        is_pull_request = self._is_pull_request()
        is_done, closed_at = self._get_merge_state() if is_pull_request else self._get_resolution_state()
        actor = _convert_actor(self.author or self.user)
        merge_sha = self.mergeCommit.oid if self.mergeCommit else self.merge_commit_sha
        return Item(
            id=format_number_id(repo, self.number),
            kind="pr" if is_pull_request else "issue",
            repo=repo,
            title=self.title or "",
            body=self.body or "",
            type=_get_name(self.issueType or self.type),
            labels=self._list_labels(),
            parent=self._format_reference(self.parent, repo) if self.parent else "",
            parent_title=(self.parent and self.parent.title) or "",
            branch=self.headRefName or (self.head and self.head.ref) or "",
            author=actor.format_author(),
            is_bot=actor.is_bot or None,  # Never False: many bots use an ordinary account.
            url=self.html_url or self.url or "",
            created_at=parse_iso_timestamp(self.createdAt or self.created_at),
            closed_at=parse_iso_timestamp(closed_at) if is_done else None,
            updated_at=parse_iso_timestamp(self.updatedAt or self.updated_at),
            done=is_done,
            closes=self._list_closed_ids(repo),
            commits=self._list_commit_ids(repo),
            # Before the merge, the REST API's `merge_commit_sha` is that of a test merge.
            merge_commit=normalize_commit_id(merge_sha, repo) if merge_sha and is_done else "",
            reviews=self._list_reviews(),
        )

    def _is_pull_request(self) -> bool:
        if url_match := self.url_match:
            return url_match["collection"] != "issues" or self.pull_request is not None
        pull_request_fields = (
            *(self.pull_request, self.head, self.headRefName, self.baseRefName, self.isDraft, self.merged),
            *(self.commits, self.closingIssuesReferences, self.mergeCommit, self.reviews, self.latestReviews),
        )
        return (
            any(value is not None for value in pull_request_fields)
            or (self.mergedAt, self.merged_at) != (UNSET, UNSET)
            or self.state == "MERGED"
            or str(self.id).startswith("PR_")
        )

    def _get_merge_state(self) -> tuple[bool | None, str | None]:
        """Return whether the pull request is merged (None if unknown), and when."""
        timestamps = self.mergedAt, self.merged_at, self.pull_request.merged_at if self.pull_request else UNSET
        merged_at = next((text for text in timestamps if text and parse_iso_timestamp(text)), None)
        if merged_at or self.merged or self.state == "MERGED" or self.mergeCommit:
            return True, merged_at or self.closedAt or self.closed_at or None
        # In the REST API, the state "closed" includes merged pull requests.
        is_known = self.merged is False or self.state not in (None, "closed") or timestamps != (UNSET,) * 3
        return False if is_known else None, None

    def _get_resolution_state(self) -> tuple[bool | None, str | None]:
        """Return whether the issue is resolved (None if unknown), and when."""
        closed_at = self.closedAt or self.closed_at or None
        if (self.stateReason or self.state_reason or "").lower() in ABANDONED_STATE_REASONS:
            return False, None
        if self.state:
            return self.state.lower() == "closed", closed_at
        is_known = (self.closedAt, self.closed_at) != (UNSET, UNSET)
        return parse_iso_timestamp(closed_at) is not None if is_known else None, closed_at

    def _list_labels(self) -> tuple[str, ...] | None:
        if self.labels is None:
            return None
        labels = self.labels if isinstance(self.labels, list) else self.labels.nodes
        return tuple(filter(None, map(_get_name, labels)))

    def _list_closed_ids(self, repo: str) -> tuple[str, ...] | None:
        if self.closingIssuesReferences is None:
            return None
        return tuple(self._format_reference(issue, repo) for issue in _list_nodes(self.closingIssuesReferences))

    def _list_commit_ids(self, repo: str) -> tuple[str, ...] | None:
        if self.commits is None or isinstance(self.commits, int):
            return None
        return tuple(normalize_commit_id((node.commit or node).oid, repo) for node in _list_nodes(self.commits))

    def _list_reviews(self) -> tuple[Review, ...] | None:
        """Return the distinct submitted reviews. A pending review is a draft that only its author can see."""
        if self.reviews is None and self.latestReviews is None:
            return None
        reviews = (
            Review(author, parse_iso_timestamp(entry.submittedAt))
            for entry in (*_list_nodes(self.reviews or []), *_list_nodes(self.latestReviews or []))
            if (author := _convert_actor(entry.author).format_author()) and (entry.state or "").upper() != "PENDING"
        )
        return tuple(dict.fromkeys(reviews))

    def _format_reference(self, reference: EntryReference, repo: str) -> str:
        """After a repository is renamed, URLs have the new name, but item ids keep the configured name, `repo`."""
        return format_number_id(repo if reference.repo in ("", self.repo) else reference.repo, reference.number)


def _convert_actor(value: Actor | str | None) -> Actor:
    return value if isinstance(value, Actor) else Actor(login=value)


def _list_nodes[T](values: list[T] | Connection[T]) -> list[T]:
    return values if isinstance(values, list) else [node for node in values.nodes if node is not None]


def _get_name(value: NamedObject | str | None) -> str:
    return (value.name if isinstance(value, NamedObject) else value) or ""
