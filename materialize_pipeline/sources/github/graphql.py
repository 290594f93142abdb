"""The client for GitHub's GraphQL endpoint, which reports most errors in the body of a 200 response."""

import re
from collections.abc import Callable
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.api.http import HttpClient, Response
from materialize_pipeline.sources.api.retries import TRANSIENT_ERROR_POLICY, TransientError
from materialize_pipeline.sources.api.service import PaginationError
from materialize_pipeline.sources.github.queries import build_query
from materialize_pipeline.text import quote_value

MAX_PAGE_SIZE = 100
QUERY_TIMEOUT_STATUSES = (502, 504)
PERMISSION_ERROR_TYPES = {"FORBIDDEN", "INSUFFICIENT_SCOPES"}
RATE_LIMIT_ERROR_TYPES = {"RATE_LIMIT", "RATE_LIMITED"}
CROSS_REPOSITORY_FIELDS = {"closingIssuesReferences", "parent", "issueType"}
"""Fields that can refer to objects outside the repository, which the token may not be able to read."""


class UnknownFieldError(InputError):
    """The server's schema lacks a field of the query."""


class ErrorExtensions(Struct, frozen=True):
    code: str = ""


class QueryError(Struct, frozen=True):
    message: str = ""
    type: str = ""
    path: tuple[str | int, ...] | None = None
    extensions: ErrorExtensions = ErrorExtensions()


class QueryData(Struct, frozen=True):
    repository: Raw = Raw(b"null")


class ResponseBody(Struct, frozen=True):
    data: QueryData | None = None
    errors: list[QueryError] | None = None


class QueryResult[T](Struct, frozen=True):
    data: T
    server_time: datetime


class GraphQLClient:
    def __init__(self, repo: str, url: str, token: str) -> None:
        self._repo = repo
        self._page_size = MAX_PAGE_SIZE
        # An Enterprise server serves REST at /api/v3 and GraphQL at /api/graphql.
        self.base_url = re.sub(r"(/v3|/graphql)?/*$", "", url, count=1)
        self._http = HttpClient(
            "GitHub",
            self.base_url,
            f"Bearer {token}",
            credential_names="GITHUB_TOKEN",
            get_effective_status=_get_effective_status,
        )
        self.label = self._http.label

    def close(self) -> None:
        self._http.close()

    def execute[T](
        self, build_selection: Callable[[int], str], result_type: type[T], after: str | None = None
    ) -> QueryResult[T]:
        """Query the repository with `build_selection(page_size)`."""
        result = self._execute_with_adaptive_page_size(build_selection, after)
        return QueryResult(msgspec.json.decode(result.data, type=result_type), result.server_time)

    @TRANSIENT_ERROR_POLICY.wraps
    def _execute_with_adaptive_page_size(
        self, build_selection: Callable[[int], str], after: str | None
    ) -> QueryResult[Raw]:
        """Halve the page size after a timeout or a partial result, and increase it after a success."""
        owner, name = self._repo.split("/")
        variables = {"owner": owner, "name": name} | ({"after": after} if after else {})
        while True:
            selection = build_selection(self._page_size)
            request_body = {"query": build_query(selection), "variables": variables}
            response = self._http.request("/graphql", json=request_body, allowed_statuses=QUERY_TIMEOUT_STATUSES)
            body = response.decode_json(ResponseBody) if response.status == 200 else ResponseBody()
            errors = [error for error in body.errors or () if not _is_missing_object(error)]
            for error in errors:
                self._raise_if_permanent(error)
            if body.data and not errors:
                self._page_size = min(MAX_PAGE_SIZE, self._page_size + 1 + self._page_size // 10)
                return QueryResult(body.data.repository, response.server_time)
            if selection == build_selection(1):
                cause = quote_value(errors[0].message, 200) if errors else f"status {response.status}"
                raise TransientError(f"{self.label} failed at the smallest page size with {cause}")
            self._page_size //= 2

    def _raise_if_permanent(self, error: QueryError) -> None:
        message = quote_value(error.message, 200)
        if error.type == "NOT_FOUND" and error.path == ("repository",):
            raise InputError(f"{self.label} has no repository {self._repo} that GITHUB_TOKEN can read.")
        if error.type in PERMISSION_ERROR_TYPES:
            raise InputError(
                f"{self.label} denied access: {message}. "
                "GITHUB_TOKEN requires read access to issues, pull requests and contents."
            )
        if error.extensions.code == "undefinedField":
            raise UnknownFieldError(f"{self.label} is too old for this source: {message}. Export files instead.")
        if error.type == "INVALID_CURSOR_ARGUMENTS":
            raise PaginationError(self.label, message)


def _is_missing_object(error: QueryError) -> bool:
    """Whether `error` only explains a null: an unreadable object outside the repository, or an unused number."""
    path = error.path or ()
    if CROSS_REPOSITORY_FIELDS.intersection(path):
        return error.type == "NOT_FOUND" or error.type in PERMISSION_ERROR_TYPES
    return error.type == "NOT_FOUND" and len(path) == 2


def _get_effective_status(response: Response) -> int:
    """Return 429 for a rate limit, which GitHub also reports with status 403 or 200."""
    if response.status == 403:
        # A secondary rate limit may have neither a header nor a code. Then only its message identifies it.
        is_rate_limited = (
            response.is_quota_exhausted or "retry-after" in response.headers or b"rate limit" in response.body.lower()
        )
    elif response.status == 200:
        errors = response.decode_json(ResponseBody).errors or ()
        is_rate_limited = any(error.type in RATE_LIMIT_ERROR_TYPES for error in errors)
    else:
        is_rate_limited = False
    return 429 if is_rate_limited else response.status
