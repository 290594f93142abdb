"""Lists a Jira project's issues through the REST API."""

import re
from base64 import b64encode
from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from functools import cached_property

from msgspec import Struct

from materialize_pipeline.domain.items import MIN_TIME
from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.api.http import HttpClient, Response
from materialize_pipeline.sources.api.service import Difference, Page, PageTokenTracker
from materialize_pipeline.sources.jira.issues import EPIC_LINK_TYPE, FieldSchema, Issue, IssueFields, NamedObject
from materialize_pipeline.sources.jira.search import CloudSearch, DataCenterSearch, Query, Search
from materialize_pipeline.sources.normalization import parse_iso_timestamp, parse_tracker_key
from materialize_pipeline.text import quote_value

ISSUES_PER_PAGE = 100
KEYS_PER_PAGE = 5_000


class ServerInfo(Struct, frozen=True):
    deploymentType: str = ""


class FieldDefinition(Struct, frozen=True):
    id: str
    schema: FieldSchema = FieldSchema()


class JiraService:
    max_index_lag = timedelta(hours=1)

    def __init__(self, project: str, url: str, email: str, token: str, epic_field: str | None) -> None:
        basic_credentials = b64encode(f"{email}:{token}".encode(errors="surrogateescape")).decode()
        self._http = HttpClient(
            "Jira",
            url,
            f"Basic {basic_credentials}" if email else f"Bearer {token}",
            credential_names="JIRA_API_TOKEN and JIRA_EMAIL (required on Cloud, unset for a Data Center token)",
            get_effective_status=_get_effective_status,
        )
        self._project = project
        self._project_condition = f'project = "{project}"'
        self._configured_epic_field = epic_field
        self.label = self._http.label
        self.scope = f"{url} {epic_field or ''}"

    def close(self) -> None:
        self._http.close()

    def fetch_server_time(self) -> datetime:
        """Request the project resource, because a search in an unreadable project succeeds with no results."""
        response = self._http.request(f"/rest/api/2/project/{self._project}", allowed_statuses=(404,))
        if response.status == 404:
            raise InputError(
                f"{self.label} has no project {self._project} that this account can browse. "
                "Check the key, JIRA_URL, JIRA_EMAIL and JIRA_API_TOKEN."
            )
        if (key := response.decode_json(NamedObject).key) != self._project:
            raise InputError(
                f"Jira project {self._project} now has the key {quote_value(key)}. Sync it under that key."
            )
        return response.server_time

    def count_items(self) -> int:
        return self._search.count_issues(self._project_condition)

    def fetch_changes(self, since: datetime | None, page_token: str) -> Page:
        # JQL reads a bare number as Unix time in milliseconds, but a quoted time in the account's time zone.
        condition = self._project_condition + (f" AND updated >= {int(since.timestamp()) * 1000}" if since else "")
        fields = (*IssueFields.__struct_fields__, *filter(None, [self._epic_field]))
        issues, next_page_token = self._search.fetch_page(Query(condition, fields, ISSUES_PER_PAGE), page_token)
        # Until the search index is updated, a moved issue still matches the old project, under its new key.
        items = [
            issue.to_item(issue.decode_fields(), self._epic_field)
            for issue in issues
            if issue.parsed_key.project == self._project
        ]
        return Page(items, next_page_token)

    def find_differences(self, stored_ids: Set[str], count_difference: int) -> Iterator[Difference]:
        """Confirm each difference by fetching the issue: the search index can lag, and omits archived issues."""
        unchecked_keys = sorted((parse_tracker_key(key).number, key) for key in stored_ids)
        for number, listed_key in self._iter_keys():
            while unchecked_keys and unchecked_keys[-1][0] >= number:
                _, stored_key = unchecked_keys.pop()
                if stored_key != listed_key and not self._fetch_update_time(stored_key):
                    yield Difference(stored_key, None)
            if listed_key and listed_key not in stored_ids and (updated_at := self._fetch_update_time(listed_key)):
                yield Difference(listed_key, updated_at)

    def _iter_keys(self) -> Iterator[tuple[int, str]]:
        """Yield each issue's number and key in descending order, and then the sentinel `(-1, "")`."""
        query = Query(self._project_condition, ["key"], KEYS_PER_PAGE, is_descending=True)
        token_tracker = PageTokenTracker(self.label)
        page_token: str | None = ""
        while page_token is not None:
            token_tracker.visit(page_token)
            issues, page_token = self._search.fetch_page(query, page_token)
            yield from ((issue.parsed_key.number, issue.id) for issue in issues)
        yield -1, ""

    def _fetch_update_time(self, key: str) -> datetime | None:
        """Return None if the issue was deleted or moved. Jira returns a moved issue under its new key."""
        response = self._http.request(f"/rest/api/2/issue/{key}", query={"fields": "updated"}, allowed_statuses=(404,))
        if response.status == 404 or (issue := response.decode_json(Issue)).id != key:
            return None
        return parse_iso_timestamp(issue.decode_fields().updated) or MIN_TIME

    @cached_property
    def _search(self) -> Search:
        server_info = self._http.request("/rest/api/2/serverInfo").decode_json(ServerInfo)
        return CloudSearch(self._http) if server_info.deploymentType == "Cloud" else DataCenterSearch(self._http)

    @cached_property
    def _epic_field(self) -> str | None:
        """Cloud returns the epic as `parent`. Data Center uses a custom field, whose id differs between sites."""
        if self._configured_epic_field or isinstance(self._search, CloudSearch):
            return self._configured_epic_field
        fields = self._http.request("/rest/api/2/field").decode_json(list[FieldDefinition])
        return next((field.id for field in fields if field.schema.custom == EPIC_LINK_TYPE), None)


def _get_effective_status(response: Response) -> int:
    """Return 401 for a failed login. Jira may serve the request anonymously, and report that only in a header."""
    return 401 if re.search("FAILED|DENIED", response.headers.get("x-seraph-loginreason", "")) else response.status
