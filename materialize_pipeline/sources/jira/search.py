"""Paginates a JQL search: by token on Jira Cloud, and by offset on Data Center."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from materialize_pipeline.sources.api.http import HttpClient
from materialize_pipeline.sources.api.service import PaginationError
from materialize_pipeline.sources.jira.issues import Issue


class Query(Struct, frozen=True):
    """Always ordered by key, so that an edit does not move an issue, and a repeated or skipped page is detectable."""

    condition: str
    fields: Sequence[str]
    page_size: int
    is_descending: bool = False

    def build_request_body(self) -> dict[str, object]:
        jql = f"{self.condition} ORDER BY key {'DESC' if self.is_descending else 'ASC'}"
        return {"jql": jql, "fields": self.fields, "maxResults": self.page_size}

    def get_sort_key(self, issue: Issue) -> int:
        """Return a number that increases along the results."""
        return -issue.parsed_key.number if self.is_descending else issue.parsed_key.number


class Search(Protocol):
    def fetch_page(self, query: Query, page_token: str) -> tuple[list[Issue], str | None]:
        """Return the page's issues and the next page's token, which is None after the last page."""

    def count_issues(self, condition: str) -> int: ...


class CloudPage(Struct, frozen=True):
    issues: list[Issue]
    nextPageToken: str | None = None
    isLast: bool | None = None


class CloudCount(Struct, frozen=True):
    count: int


class CloudSearch:
    """A page token is the sort key of the last issue read, a space, and Jira's token. A page may be short or empty."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    def fetch_page(self, query: Query, page_token: str) -> tuple[list[Issue], str | None]:
        last_sort_key, _, jira_token = page_token.partition(" ")
        body = query.build_request_body() | ({"nextPageToken": jira_token} if jira_token else {})
        response = self._http.request(
            "/rest/api/3/search/jql", json=body, allowed_statuses=(400,) if jira_token else ()
        )
        if response.status == 400:
            raise PaginationError(self._http.label, "the page token was rejected with status 400")
        page = response.decode_json(CloudPage)
        if page.isLast is False and not page.nextPageToken:
            raise PaginationError(self._http.label, "`isLast` is false, but `nextPageToken` is missing")
        if page.issues:
            sort_key = query.get_sort_key(page.issues[-1])
            if last_sort_key and sort_key <= int(last_sort_key):
                raise PaginationError(self._http.label, f"pagination loop at {page.issues[-1].id}")
            last_sort_key = str(sort_key)
        return page.issues, f"{last_sort_key} {page.nextPageToken}" if page.nextPageToken and not page.isLast else None

    def count_issues(self, condition: str) -> int:
        response = self._http.request("/rest/api/3/search/approximate-count", json={"jql": condition})
        return response.decode_json(CloudCount).count


class DataCenterPage(Struct, frozen=True):
    issues: list[Issue]
    total: int


class DataCenterSearch:
    """A page token is the offset of the last issue read, a space, and that issue's sort key.

    A deletion decrements the offsets of all later issues, so plain offset pagination would skip one. Therefore each
    page overlaps the previous page by one issue, and the offset is reduced until that overlap is found.
    """

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    def fetch_page(self, query: Query, page_token: str) -> tuple[list[Issue], str | None]:
        offset, last_sort_key = map(int, page_token.split()) if page_token else (0, None)
        page, step = self._post_search(query.build_request_body() | {"startAt": offset}), 1
        while offset and last_sort_key is not None and self._has_gap(query, page, offset, last_sort_key):
            offset, step = max(0, offset - step), step * 2
            page = self._post_search(query.build_request_body() | {"startAt": offset})
        issues = [issue for issue in page.issues if last_sort_key is None or query.get_sort_key(issue) > last_sort_key]
        end_offset = offset + len(page.issues)
        if end_offset >= page.total:
            return issues, None
        if len(page.issues) < 2:
            raise PaginationError(self._http.label, f"the results end at {end_offset} of {page.total} issues")
        return issues, f"{end_offset - 1} {query.get_sort_key(issues[-1]) if issues else last_sort_key}"

    def count_issues(self, condition: str) -> int:
        return self._post_search({"jql": condition, "maxResults": 0}).total

    def _has_gap(self, query: Query, page: DataCenterPage, offset: int, last_sort_key: int) -> bool:
        return query.get_sort_key(page.issues[0]) > last_sort_key if page.issues else offset >= page.total

    def _post_search(self, body: dict[str, object]) -> DataCenterPage:
        return self._http.request("/rest/api/2/search", json=body).decode_json(DataCenterPage)
