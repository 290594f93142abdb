"""Reads JSON exports of GitHub and Jira: any sequence of single entries, arrays of entries and search result pages."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import UNSET, Raw, Struct

from materialize_pipeline.domain.items import Item
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.decoding import NestingError, format_decode_error, sanitize_json
from materialize_pipeline.sources.files.cleared_fields import GITHUB_FIELDS, JIRA_FIELDS, mark_cleared_fields
from materialize_pipeline.sources.files.reading import FileFormatError, check_file_size, open_json
from materialize_pipeline.sources.files.records import RecordDecoder
from materialize_pipeline.sources.github.entries import Entry
from materialize_pipeline.sources.jira.issues import EPIC_LINK_TYPE, FieldSchema, Issue
from materialize_pipeline.sources.normalization import normalize_repo, parse_issue_id
from materialize_pipeline.text import quote_value

MAX_FILE_BYTES = 500_000_000
MAX_CONTAINER_DEPTH = 4
"""How many arrays or pages may enclose an entry."""

GH_COMMANDS = (
    "`gh pr list --state all --json number,title,body,url,state,labels,author,createdAt,mergedAt,headRefName,"
    "mergeCommit,closingIssuesReferences` or `gh issue list --state all --json number,title,body,url,state,"
    "stateReason,labels,author,createdAt,closedAt`"
)


class ObjectProbe(Struct, frozen=True):
    """The JSON keys that identify an object as a record, an entry, a page or an error response."""

    kind: Raw = Raw()
    number: Raw = Raw()
    title: Raw = Raw()
    key: Raw = Raw()
    issues: list[Raw] | None = None
    items: list[Raw] | None = None
    total: int | None = None
    total_count: int | None = None
    isLast: bool | None = None
    schema: dict[str, FieldSchema] | None = None
    names: dict[str, str | None] | None = None
    message: Raw = Raw()
    errorMessages: Raw = Raw()

    def find_epic_field(self) -> str | None:
        matches_by_type = (name for name, schema in (self.schema or {}).items() if schema.custom == EPIC_LINK_TYPE)
        matches_by_label = (name for name, label in (self.names or {}).items() if label == "Epic Link")
        return next(matches_by_type, None) or next(matches_by_label, None)


_RAW_DECODER = msgspec.json.Decoder(Raw)
_PROBE_DECODER: msgspec.json.Decoder[ObjectProbe | list[Raw]] = msgspec.json.Decoder(
    ObjectProbe | list[Raw], strict=False
)
_GITHUB_DECODER = msgspec.json.Decoder(Entry, strict=False)
_JIRA_DECODER = msgspec.json.Decoder(Issue)
_KEYS_DECODER = msgspec.json.Decoder(dict[str, Raw])
_NON_WHITESPACE = re.compile(r"[^ \t\r\n]")


class JsonExportReader:
    """Holds the state of one pass over one file."""

    def __init__(self, settings: Settings, stored: SyncState, notes: list[str]) -> None:
        self._settings = settings
        self._stored = stored
        self._notes = notes
        self._epic_field = settings.jira.epic_field
        self._last_page = ObjectProbe()
        self._record_decoder = RecordDecoder()

    def read(self, path: Path) -> Iterator[Item]:
        values = _read_top_level_values(path)
        item_count = unknown_state_count = 0
        try:
            for value in values:
                for item in self._iter_items(value):
                    item_count += 1
                    unknown_state_count += item.kind in ("issue", "pr") and item.done is None
                    yield item
        except ValueError as error:
            raise FileFormatError(format_decode_error(error), f"entry {item_count + 1}") from None
        result_count = self._last_page.total or self._last_page.total_count or 0
        if result_count > item_count or self._last_page.isLast is False:
            self._notes.append(f"The file has only {item_count:,} of its search's results. Export the other pages too.")
        if unknown_state_count:
            self._notes.append(
                f"{unknown_state_count:,} entries have no merge or resolution state, and count only with linked work. "
                "Export `state` from GitHub, or `status` from Jira."
            )

    def _iter_items(self, value: Raw, depth: int = 0) -> Iterator[Item]:
        if depth > MAX_CONTAINER_DEPTH:
            raise NestingError(f"{MAX_CONTAINER_DEPTH} arrays or pages around an entry")
        probe = _PROBE_DECODER.decode(value)
        if isinstance(probe, list):
            for element in probe:
                yield from self._iter_items(element, depth + 1)
            return
        self._epic_field = self._epic_field or probe.find_epic_field()
        if probe.kind:
            yield from self._record_decoder.decode_items(value)
        elif probe.number:
            item = self._convert_github_entry(_GITHUB_DECODER.decode(value), has_title=bool(probe.title))
            yield mark_cleared_fields(item, _KEYS_DECODER.decode(value), GITHUB_FIELDS)
        elif probe.key:
            yield self._convert_jira_issue(_JIRA_DECODER.decode(value))
        elif probe.issues is not None or probe.items is not None:
            self._last_page = probe
            for element in probe.issues or probe.items or ():
                yield from self._iter_items(element, depth + 1)
        elif error_message := probe.errorMessages or probe.message:
            raise ValueError(
                f"the object is an API error response, {quote_value(bytes(error_message).decode())}. "
                "Export the file again"
            )
        else:
            raise ValueError(
                "the object lacks an identifying field: `number` from GitHub, `key` from Jira (request "
                "`fields=*navigable`), or a record's `kind`. See docs/sources.md"
            )

    def _convert_github_entry(self, entry: Entry, has_title: bool) -> Item:
        if not has_title:
            raise ValueError(f"#{entry.number} has no `title`. Export more fields, with {GH_COMMANDS}")
        return entry.to_item(entry.repo or self._default_repo)

    def _convert_jira_issue(self, issue: Issue) -> Item:
        fields = issue.decode_fields()
        if fields.summary is UNSET:
            raise ValueError(f"{issue.id} has no `summary` in its `fields`. Export it with `fields=*navigable`")
        keys = ["parent" if key == self._epic_field else key for key in _KEYS_DECODER.decode(issue.fields)]
        return mark_cleared_fields(issue.to_item(fields, self._epic_field), keys, JIRA_FIELDS)

    @cached_property
    def _default_repo(self) -> str:
        """The configured repository, else that of this file's stored items, else the only one in the store."""
        if self._settings.files.repo:
            return normalize_repo(self._settings.files.repo)
        file_repos = {issue_id.repo for issue_id in map(parse_issue_id, self._stored.get_ids()) if issue_id}
        repos = file_repos or set(self._stored.get_repos()) - {""}
        if len(repos) != 1:
            raise FileFormatError(
                "the file does not name its repository. Pass --file-repo OWNER/REPO, or export the `url` field too"
            )
        (repo,) = repos
        self._notes.append(f"The file does not name its repository, and was read as {repo}. --file-repo sets another.")
        return repo


def _read_top_level_values(path: Path) -> list[Raw]:
    """Validate the file's JSON syntax, and return its top-level values without decoding them."""
    check_file_size(path, MAX_FILE_BYTES)
    data = bytearray()
    with open_json(path) as file:
        while text := file.read(1 << 20):
            data += text.encode()
    # Each decoded value has a fixed memory overhead, so a file of tiny values could exhaust the memory.
    if sum(map(data.count, b",[{")) > 1_000_000 + len(data) // 6:
        raise FileFormatError("the file has more JSON values than the limit, 1,000,000 plus one per 6 bytes")
    try:
        return _RAW_DECODER.decode_lines(sanitize_json(data))
    except NestingError as error:
        raise FileFormatError(str(error)) from None
    except msgspec.DecodeError:
        raise _build_syntax_error(data.decode()) from None


def _build_syntax_error(text: str) -> FileFormatError:
    """Parse `text` with the standard library, whose errors have a line number, unlike msgspec's."""
    decoder = json.JSONDecoder(object_pairs_hook=len, parse_int=len)  # `len` discards each value.
    end = 0
    try:
        while value_start := _NON_WHITESPACE.search(text, end):
            _, end = decoder.raw_decode(text, value_start.start())
    except json.JSONDecodeError as error:
        message = f"the JSON is malformed or truncated ({error.msg}: column {error.colno}). Export the file again"
        return FileFormatError(message, f"line {error.lineno}")
    return FileFormatError("the JSON has a non-standard value, such as NaN or Infinity. Export the file again")
