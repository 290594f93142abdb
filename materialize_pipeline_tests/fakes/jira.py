"""A stand-in for the REST API of Jira Cloud or Data Center, with one project."""

import re
from base64 import b64encode
from datetime import datetime, timedelta, timezone

from materialize_pipeline_tests.fakes.http import HttpResponse
from materialize_pipeline_tests.fakes.service import ServiceServer

ACCOUNT_TIME_ZONE = timezone(timedelta(hours=-8))
EPIC_FIELD = "customfield_10432"
JQL_PATTERN = re.compile(r'project = "(\w+)"(?: AND updated >= (\d+))?(?: ORDER BY key (ASC|DESC))?')


class JiraServer(ServiceServer):
    email = "ann@example.org"
    token = "jira-secret"

    def __init__(self, cloud):
        super().__init__()
        self.cloud = cloud
        self.entries = {}
        self.moved_issues = {}
        self.unindexed_numbers = set()
        """The numbers of existing issues that searches omit, because they are archived or not indexed yet."""
        self.page_size = 100
        self.max_listed_entries = None
        """Truncates the results of each search."""
        self.page_token_prefix = "a"
        """A page token with another prefix is rejected as expired."""

    def put(self, number, **fields):
        now = self.wait(1).astimezone(ACCOUNT_TIME_ZONE).strftime("%Y-%m-%dT%H:%M:%S.000%z")
        defaults = {
            "summary": fields.pop("title", f"Title {number}"),
            "issuetype": {"name": "Task"},
            "status": {"name": "To Do", "statusCategory": {"key": "new"}},
            "resolution": None,
            "labels": [],
            "created": now,
        }
        self.entries[number] = (
            self.entries.get(number, defaults) | {"summary": defaults["summary"], "updated": now} | fields
        )

    def delete(self, number):
        del self.entries[number]

    def move(self, number, key):
        self.moved_issues[number] = {"key": key, "fields": self.entries.pop(number)}

    @property
    def variables(self):
        """The environment variables that point a source at this server."""
        return {"JIRA_URL": self.url, "JIRA_EMAIL": self.email if self.cloud else "", "JIRA_API_TOKEN": self.token}

    @property
    def titles(self):
        return {f"PAY-{number}": fields["summary"] for number, fields in self.entries.items()}

    def is_page(self, request):
        return "summary" in request.body.get("fields", ())

    def route(self, request):
        basic_authorization = "Basic " + b64encode(f"{self.email}:{self.token}".encode()).decode()
        if request.headers["Authorization"] != (basic_authorization if self.cloud else f"Bearer {self.token}"):
            anonymous_response = HttpResponse(
                {"key": "PAY", "issues": []}, headers={"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}
            )
            return anonymous_response if self.cloud else _build_error(401)
        match request.path.partition("?")[0].split("/rest/api/")[-1].split("/"):
            case ["2", "serverInfo"]:
                return HttpResponse({"deploymentType": "Cloud" if self.cloud else "Server"})
            case ["2", "project", "PAY"]:
                return HttpResponse({"key": "PAY"})
            case ["2", "field"]:
                epic_field = {"id": EPIC_FIELD, "schema": {"custom": "com.pyxis.greenhopper.jira:gh-epic-link"}}
                return HttpResponse([{"id": "issuekey"}, {"id": "summary", "schema": {"type": "string"}}, epic_field])
            case ["2", "issue", key]:
                number = int(key.partition("-")[2])
                issue = (
                    self._build_issue(number, ["updated"]) if number in self.entries else self.moved_issues.get(number)
                )
                return HttpResponse(issue) if issue else _build_error(404)
            case [_, "search"]:
                return _build_error(410) if self.cloud else self._search_by_offset(request.body)
            case ["3", "search", "jql"] if self.cloud:
                return self._search_by_token(request.body)
            case ["3", "search", "approximate-count"] if self.cloud:
                return HttpResponse({"count": len(self._execute_jql(request.body["jql"]))})
        return _build_error(404)

    def _search_by_offset(self, body):
        numbers, offset = self._execute_jql(body["jql"]), body.get("startAt", 0)
        page_size = min(body["maxResults"], self.page_size)
        page = numbers[: self.max_listed_entries][offset : offset + page_size]
        issues = [self._build_issue(number, body["fields"]) for number in page]
        return HttpResponse({"startAt": offset, "maxResults": page_size, "total": len(numbers), "issues": issues})

    def _search_by_token(self, body):
        numbers = self._execute_jql(body["jql"])[: self.max_listed_entries]
        if token := body.get("nextPageToken"):
            if token[0] != self.page_token_prefix:
                return _build_error(400)
            sign = -1 if body["jql"].endswith("DESC") else 1
            numbers = [number for number in numbers if sign * number > sign * int(token[1:])]
        page = numbers[: min(body["maxResults"], self.page_size)]
        next_page = {"nextPageToken": f"{self.page_token_prefix}{page[-1]}"} if len(numbers) > len(page) else {}
        issues = [self._build_issue(number, body.get("fields")) for number in page]
        return HttpResponse({"issues": issues, "isLast": not next_page} | next_page)

    def _execute_jql(self, jql):
        _, since, direction = JQL_PATTERN.fullmatch(jql).groups()
        numbers = (
            number
            for number, fields in self.entries.items()
            if not since or datetime.fromisoformat(fields["updated"]).timestamp() * 1000 >= int(since)
        )
        return sorted(set(numbers) - self.unindexed_numbers, reverse=direction == "DESC")

    def _build_issue(self, number, field_names):
        if not field_names:
            return {"id": str(number)}
        fields = {name: value for name, value in self.entries[number].items() if name in field_names}
        issue = {"id": str(number), "key": f"PAY-{number}", "self": f"https://jira.example/rest/api/2/issue/{number}"}
        return issue | ({"fields": fields} if fields else {})


def _build_error(status):
    return HttpResponse({"errorMessages": [f"Failed with {status}"]}, status)
