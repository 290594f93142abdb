"""Reads the record file: one JSON object per line, the import format for all other tools."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from materialize_pipeline.domain.ids import OpaqueId, format_number_id, parse_item_id
from materialize_pipeline.domain.items import FileChange, Item, Review
from materialize_pipeline.sources.decoding import format_decode_error, sanitize_json
from materialize_pipeline.sources.files.reading import FileFormatError
from materialize_pipeline.sources.normalization import (
    normalize_commit_id,
    normalize_item_id,
    normalize_repo,
    parse_iso_timestamp,
    parse_issue_id,
    validate_id,
)
from materialize_pipeline.text import quote_value

type NonNegativeInt = Annotated[int, Meta(ge=0, lt=2**31)]
type NonEmptyString = Annotated[str, Meta(min_length=1)]

LINK_SEPARATOR = " -> "
WORKLOG_ID_PREFIX = "worklog:"
MAX_WORKLOG_SECONDS = 366 * 24 * 3600


class Record(Struct, frozen=True, kw_only=True, gc=False, tag_field="kind"):
    """Unknown fields are ignored. Null is equivalent to an absent field, except in `closed_at` and `merged_at`."""


class AuthoredRecord(Record, frozen=True, kw_only=True):
    author: str | None = None
    is_bot: bool | None = None
    url: str | None = None


class TrackedRecord(AuthoredRecord, frozen=True, kw_only=True):
    title: str | None = None
    body: str | None = None
    labels: tuple[str, ...] | None = None
    created_at: str | None = None
    updated_at: str | None = None
    done: bool | None = None

    def is_done(self, closed_at: str | UnsetType | None) -> bool | None:
        """Return `done` if it is set. Otherwise a null `closed_at` means open, and an absent one means unknown."""
        return self.done if self.done is not None or closed_at is UNSET else bool(closed_at)


class IssueRecord(TrackedRecord, frozen=True, kw_only=True, tag="issue"):
    id: str | NonNegativeInt
    repo: str | None = None
    type: str | None = None
    parent: str | None = None
    parent_title: str | None = None
    closed_at: str | UnsetType | None = UNSET

    def to_item(self) -> Item:
        repo = _convert_field("repo", normalize_repo, self.repo) if self.repo else ""
        item_id = _convert_id("id", self.id, repo)
        if issue_id := parse_issue_id(item_id):
            repo = issue_id.repo
        return Item(
            id=item_id,
            kind="issue",
            repo=repo,
            title=self.title or "",
            body=self.body or "",
            type=self.type or "",
            labels=self.labels,
            parent=_convert_id("parent", self.parent, repo) if self.parent else "",
            parent_title=self.parent_title or "",
            author=self.author or "",
            is_bot=self.is_bot,
            url=self.url or "",
            created_at=_convert_timestamp("created_at", self.created_at),
            closed_at=_convert_timestamp("closed_at", self.closed_at),
            updated_at=_convert_timestamp("updated_at", self.updated_at),
            done=self.is_done(self.closed_at),
        )


class ReviewEntry(Struct, frozen=True, gc=False):
    author: NonEmptyString
    submitted_at: str | None = None


class PullRequestRecord(TrackedRecord, frozen=True, kw_only=True, tag="pr"):
    repo: str
    number: NonNegativeInt
    branch: str | None = None
    merged_at: str | UnsetType | None = UNSET
    closes: tuple[str | NonNegativeInt, ...] | None = None
    commits: tuple[str, ...] | None = None
    merge_commit: str | None = None
    reviews: tuple[ReviewEntry, ...] | None = None

    def to_item(self) -> Item:
        repo = _convert_field("repo", normalize_repo, self.repo)
        closed_ids = [_convert_id("closes", reference, repo) for reference in self.closes or ()]
        commit_ids = [_convert_field("commits", normalize_commit_id, sha, repo) for sha in self.commits or ()]
        merge_commit = self.merge_commit and _convert_field(
            "merge_commit", normalize_commit_id, self.merge_commit, repo
        )
        reviews = [
            Review(review.author, _convert_timestamp(f"reviews[{index}].submitted_at", review.submitted_at))
            for index, review in enumerate(self.reviews or ())
        ]
        return Item(
            id=format_number_id(repo, self.number),
            kind="pr",
            repo=repo,
            title=self.title or "",
            body=self.body or "",
            labels=self.labels,
            branch=self.branch or "",
            author=self.author or "",
            is_bot=self.is_bot,
            url=self.url or "",
            created_at=_convert_timestamp("created_at", self.created_at),
            closed_at=_convert_timestamp("merged_at", self.merged_at),
            updated_at=_convert_timestamp("updated_at", self.updated_at),
            done=self.is_done(self.merged_at),
            closes=None if self.closes is None else tuple(closed_ids),
            commits=None if self.commits is None else tuple(commit_ids),
            merge_commit=merge_commit or "",
            reviews=None if self.reviews is None else tuple(reviews),
        )


class ChangedFile(Struct, frozen=True, gc=False):
    path: str
    added: NonNegativeInt | None = None
    deleted: NonNegativeInt | None = None
    generated: bool = False


class CommitRecord(AuthoredRecord, frozen=True, kw_only=True, tag="commit"):
    repo: str
    sha: str
    authored_at: NonEmptyString
    message: str | None = None
    files: tuple[ChangedFile, ...] | None = None

    def to_item(self) -> Item:
        repo = _convert_field("repo", normalize_repo, self.repo)
        title, _, body = (self.message or "").strip().partition("\n")
        changes = [
            FileChange(file.path, file.added or 0, file.deleted or 0, file.generated) for file in self.files or ()
        ]
        return Item(
            id=_convert_field("sha", normalize_commit_id, self.sha, repo),
            kind="commit",
            repo=repo,
            title=title.rstrip(),
            body=body.lstrip("\r\n"),
            author=self.author or "",
            is_bot=self.is_bot,
            url=self.url or "",
            created_at=_convert_timestamp("authored_at", self.authored_at),
            files=None if self.files is None else tuple(changes),
        )


class WorklogRecord(Record, frozen=True, kw_only=True, tag="worklog"):
    id: str | int
    issue: str | NonNegativeInt
    author: NonEmptyString
    started_at: NonEmptyString
    seconds: Annotated[int, Meta(ge=0, le=MAX_WORKLOG_SECONDS)]
    repo: str | None = None
    is_bot: bool | None = None

    def to_item(self) -> Item:
        repo = _convert_field("repo", normalize_repo, self.repo) if self.repo else ""
        return Item(
            id=_convert_worklog_id(self.id),
            kind="worklog",
            issue=_convert_id("issue", self.issue, repo),
            author=self.author,
            is_bot=self.is_bot,
            created_at=_convert_timestamp("started_at", self.started_at),
            seconds=self.seconds,
        )


class LinkRecord(Record, frozen=True, kw_only=True, tag="link"):
    from_id: str = field(name="from")
    to_id: str = field(name="to")

    def to_item(self) -> Item:
        linked_ids = _convert_id("from", self.from_id), _convert_id("to", self.to_id)
        return Item(id=LINK_SEPARATOR.join(linked_ids), kind="link", closes=linked_ids)


class DeleteRecord(Record, frozen=True, kw_only=True, tag="delete"):
    id: str | int
    """An item's or a worklog's id, or the two ids of a link, joined by `LINK_SEPARATOR`."""

    def to_item(self) -> Item:
        if str(self.id).startswith(WORKLOG_ID_PREFIX):
            return Item(id=_convert_worklog_id(self.id), kind="delete")
        item_ids = (_convert_id("id", text) for text in str(self.id).split(LINK_SEPARATOR, 1))
        return Item(id=LINK_SEPARATOR.join(item_ids), kind="delete")


type AnyRecord = IssueRecord | PullRequestRecord | CommitRecord | WorklogRecord | LinkRecord | DeleteRecord

_RECORD_DECODER: msgspec.json.Decoder[AnyRecord] = msgspec.json.Decoder(AnyRecord, strict=False)


class RecordDecoder:
    """Decodes the records of one file, in order. Worklogs have their own ids, so a `delete` can be of either kind."""

    def __init__(self) -> None:
        self._issue_and_worklog_ids: set[str] = set()

    def decode_items(self, data: bytes | bytearray | Raw) -> Iterator[Item]:
        record = _RECORD_DECODER.decode(data)
        yield (item := record.to_item())
        if isinstance(record, IssueRecord | WorklogRecord):
            self._issue_and_worklog_ids.add(item.id)
        elif isinstance(record, DeleteRecord) and self._may_name_worklog(record, item.id):
            yield Item(id=_convert_worklog_id(record.id), kind="delete")

    def _may_name_worklog(self, record: DeleteRecord, item_id: str) -> bool:
        """An issue of this file takes precedence. Another file's worklog matches only an id of no other form."""
        if item_id in self._issue_and_worklog_ids or item_id.startswith(WORKLOG_ID_PREFIX) or LINK_SEPARATOR in item_id:
            return False
        is_opaque = isinstance(parse_item_id(item_id), OpaqueId)
        return is_opaque or _convert_worklog_id(record.id) in self._issue_and_worklog_ids


def read_records(lines: Iterable[str]) -> Iterator[Item]:
    decoder = RecordDecoder()
    for line_number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            yield from decoder.decode_items(sanitize_json(line.encode()))
        except ValueError as error:
            message = f"{format_decode_error(error)}. docs/sources.md describes the record format"
            raise FileFormatError(message, f"line {line_number}") from None


def _convert_field[*Arguments, T](field_name: str, convert: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `convert`, and add `field_name` to the message of its `ValueError`."""
    try:
        return convert(*arguments)
    except ValueError as error:
        raise ValueError(f"in `{field_name}`, {error}") from None


def _convert_id(field_name: str, value: str | int, default_repo: str = "") -> str:
    return _convert_field(field_name, normalize_item_id, str(value), default_repo)


def _convert_worklog_id(value: str | int) -> str:
    return WORKLOG_ID_PREFIX + _convert_field("id", validate_id, str(value).removeprefix(WORKLOG_ID_PREFIX))


def _convert_timestamp(field_name: str, text: str | UnsetType | None) -> datetime | None:
    if not text:
        return None
    if timestamp := _convert_field(field_name, parse_iso_timestamp, text):
        return timestamp
    raise ValueError(f"in `{field_name}`, {quote_value(text)} is not between 1970 and 2099")
