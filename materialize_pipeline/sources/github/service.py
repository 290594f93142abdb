"""Lists a repository's issues and pull requests, with their commits and closing references, through GraphQL."""

from collections.abc import Iterator, Set
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.ids import format_number_id
from materialize_pipeline.domain.items import MIN_TIME
from materialize_pipeline.sources.api.service import Difference, Page, PaginationError
from materialize_pipeline.sources.github.entries import Connection, Entry, PageInfo
from materialize_pipeline.sources.github.graphql import MAX_PAGE_SIZE, GraphQLClient, UnknownFieldError
from materialize_pipeline.sources.github.queries import (
    COUNT_SELECTION,
    NESTED_CONNECTIONS,
    build_changes_selection,
    build_lookup_selection,
    build_nested_selection,
    format_lookup_alias,
)
from materialize_pipeline.sources.normalization import parse_iso_timestamp, parse_issue_id

MAX_NESTED_PAGES = 200
MAX_LOOKAHEAD = 1_000
"""How many numbers above the highest stored one are searched for new items."""


class Count(Struct, frozen=True):
    totalCount: int


class CountResult(Struct, frozen=True):
    issues: Count
    pullRequests: Count


class ChangesResult(Struct, frozen=True):
    page: Connection[Entry]


class EntryResult(Struct, frozen=True):
    entry: Entry | None


class GitHubService:
    max_index_lag = timedelta(minutes=10)

    def __init__(self, repo: str, url: str, token: str) -> None:
        self._repo = repo
        self._client = GraphQLClient(repo, url, token)
        self._supports_sub_issues = True
        self.label = self._client.label
        self.scope = self._client.base_url

    def close(self) -> None:
        self._client.close()

    def fetch_server_time(self) -> datetime:
        return self._client.execute(lambda _: COUNT_SELECTION, CountResult).server_time

    def count_items(self) -> int:
        counts = self._client.execute(lambda _: COUNT_SELECTION, CountResult).data
        return counts.issues.totalCount + counts.pullRequests.totalCount

    def fetch_changes(self, since: datetime | None, page_token: str) -> Page:
        """List issues, then pull requests, by descending update time: pull requests cannot be filtered by time.

        A page token is the connection's name, optionally followed by a space and GitHub's cursor.
        """
        connection_name, _, after = (page_token or "issues").partition(" ")
        connection = self._fetch_connection(connection_name, after or None)
        listed_entries = [entry for entry in connection.nodes if entry]
        entries = [
            self._complete_entry(connection_name, entry)
            for entry in listed_entries
            if not since or (parse_iso_timestamp(entry.updatedAt) or since) >= since
        ]
        if len(entries) == len(listed_entries) and (cursor := self._get_next_cursor(connection.pageInfo)):
            next_page_token: str | None = f"{connection_name} {cursor}"
        else:
            next_page_token = "pullRequests" if connection_name == "issues" else None
        notes = tuple(
            f"GitHub lists {len(commits.nodes)} of the {commits.totalCount} commits of {self._repo}#{entry.number}."
            for entry in entries
            if isinstance(commits := entry.commits, Connection) and len(commits.nodes) < commits.totalCount
        )
        return Page([entry.to_item(self._repo) for entry in entries], next_page_token, notes)

    def find_differences(self, stored_ids: Set[str], count_difference: int) -> Iterator[Difference]:
        """Look up every number, so that an item is never removed merely because a listing omitted it."""
        max_number = max((issue_id.number for issue_id in map(parse_issue_id, stored_ids) if issue_id), default=0)
        max_number += min(max(count_difference, 0) * 2, MAX_LOOKAHEAD)
        while max_number > 0:
            entries = self._look_up_entries(max_number)
            for number, entry in entries.items():
                item_id = format_number_id(self._repo, number)
                if item_id in stored_ids and not entry:
                    yield Difference(item_id, None)
                elif entry and item_id not in stored_ids:
                    yield Difference(item_id, parse_iso_timestamp(entry.updatedAt) or MIN_TIME)
            max_number = min(entries) - 1

    def _look_up_entries(self, max_number: int) -> dict[int, Entry | None]:
        """Return one page of entries by descending number. A deleted or transferred entry is None."""
        numbers = range(max_number, max(0, max_number - MAX_PAGE_SIZE), -1)
        result = self._client.execute(
            lambda page_size: build_lookup_selection(numbers[:page_size]), dict[str, Entry | str | None]
        ).data
        url_prefix = f"{result.get('url', '')}/"
        entries = {number: result[alias] for number in numbers if (alias := format_lookup_alias(number)) in result}
        return {
            number: entry if isinstance(entry, Entry) and (entry.url or "").startswith(url_prefix) else None
            for number, entry in entries.items()
        }

    def _fetch_connection(self, connection_name: str, after: str | None) -> Connection[Entry]:
        def build_selection(page_size: int) -> str:
            return build_changes_selection(connection_name, page_size, include_sub_issues=self._supports_sub_issues)

        try:
            return self._client.execute(build_selection, ChangesResult, after).data.page
        except UnknownFieldError:
            # Older Enterprise servers support neither issue types nor sub-issues.
            self._supports_sub_issues = False
            return self._client.execute(build_selection, ChangesResult, after).data.page

    def _complete_entry(self, connection_name: str, entry: Entry) -> Entry:
        """Fetch the remaining pages of the entry's nested connections."""
        for field_name in NESTED_CONNECTIONS:
            if isinstance(page := getattr(entry, field_name), Connection) and page.pageInfo.hasNextPage:
                all_pages = self._fetch_nested_pages(connection_name, entry.number, field_name, page)
                entry = replace(entry, **{field_name: all_pages})
        return entry

    def _fetch_nested_pages(
        self, connection_name: str, number: int, field_name: str, page: Connection[object]
    ) -> Connection[object]:
        selection = build_nested_selection(connection_name, number, field_name)
        nodes = list(page.nodes)
        for _ in range(MAX_NESTED_PAGES):
            if not (after := self._get_next_cursor(page.pageInfo)):
                return replace(page, nodes=nodes)
            entry = self._client.execute(lambda _: selection, EntryResult, after).data.entry
            page = getattr(entry, field_name, None) or Connection([])
            nodes += page.nodes
        raise PaginationError(self.label, f"`{field_name}` of #{number} exceeds {MAX_NESTED_PAGES} pages")

    def _get_next_cursor(self, page_info: PageInfo) -> str | None:
        if page_info.hasNextPage and not page_info.endCursor:
            raise PaginationError(self.label, "`hasNextPage` is true, but `endCursor` is missing")
        return page_info.endCursor if page_info.hasNextPage else None
