"""A stand-in for GitHub's GraphQL API. It executes queries against the subset of GitHub's schema that is used."""

from functools import cache

from graphql import GraphQLError, build_schema, execute_sync, parse, validate

from materialize_pipeline_tests.fakes.http import HttpResponse
from materialize_pipeline_tests.fakes.service import ServiceServer

SCHEMA = (
    """
type Query { repository(owner: String!, name: String!): Repository }
type Repository {
  url: String!
  issues(first: Int, after: String, orderBy: IssueOrder): IssueConnection!
  pullRequests(first: Int, after: String, orderBy: IssueOrder): PullRequestConnection!
  issue(number: Int!): Issue
  pullRequest(number: Int!): PullRequest
  issueOrPullRequest(number: Int!): IssueOrPullRequest
}
input IssueOrder { field: IssueOrderField!, direction: OrderDirection! }
enum IssueOrderField { UPDATED_AT }
enum OrderDirection { DESC }
union IssueOrPullRequest = Issue | PullRequest
type Issue { SHARED closedAt: String, stateReason: String, SUB_ISSUES }
type PullRequest {
  SHARED mergedAt: String, headRefName: String!, mergeCommit: Commit
  commits(first: Int, after: String): PullRequestCommitConnection!
  closingIssuesReferences(first: Int, after: String): IssueConnection
}
interface Actor { login: String! }
type User implements Actor { login: String!, name: String }
type Bot implements Actor { login: String! }
type Label { name: String! }
type IssueType { name: String! }
type Commit { oid: String! }
type PullRequestCommit { commit: Commit! }
type PageInfo { hasNextPage: Boolean!, endCursor: String }
""".replace(
        "SHARED",
        "number: Int!, url: String!, title: String!, body: String!, state: String!, createdAt: String!,"
        "updatedAt: String!, author: Actor, labels(first: Int, after: String): LabelConnection,",
    )
    + "".join(
        f"type {node}Connection {{ totalCount: Int!, pageInfo: PageInfo!, nodes: [{node}] }}"
        for node in ("Issue", "PullRequest", "PullRequestCommit", "Label")
    )
)


class GitHubServer(ServiceServer):
    token = "github-secret"

    def __init__(self):
        super().__init__()
        self.repo_names = ["acme/shop"]
        """The repository's current name, followed by its previous names."""
        self.entries = {}
        self.endpoint = "/graphql"
        self.supports_sub_issues = True
        self.page_size = 100
        self.max_listed_entries = None
        """Truncates each listing, without reporting further pages."""
        self.hidden_issue_count = 0
        """Issues that `totalCount` includes but no listing returns, such as spam."""

    def put(self, number, kind="Issue", **fields):
        now = self.wait(1).strftime("%Y-%m-%dT%H:%M:%SZ")
        defaults = {
            "__typename": kind,
            "number": number,
            "title": f"Title {number}",
            "body": "",
            "state": "OPEN",
            "createdAt": now,
            "author": {"__typename": "User", "login": "ann"},
            "headRefName": f"branch-{number}",
        }
        self.entries[number] = self.entries.get(number, defaults) | fields | {"updatedAt": now}

    def delete(self, number):
        del self.entries[number]

    @property
    def variables(self):
        """The environment variables that point a source at this server."""
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": self.token}

    @property
    def titles(self):
        return {f"acme/shop#{number}": entry["title"] for number, entry in self.entries.items()}

    def is_page(self, request):
        return "orderBy" in request.body.get("query", "")

    def route(self, request):
        if request.path != self.endpoint:
            return HttpResponse({"message": "Not Found"}, 404)
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return HttpResponse({"message": "Bad credentials"}, 401)
        document, errors = _parse_query(request.body["query"], self.supports_sub_issues)
        if errors:
            return HttpResponse({"errors": [{"message": errors[0].message, "extensions": {"code": "undefinedField"}}]})
        root = {"repository": self._resolve_repository}
        result = execute_sync(
            _load_schema(self.supports_sub_issues), document, root, variable_values=request.body["variables"]
        )
        errors = [{"type": error.message, "path": error.path, "message": "Failed"} for error in result.errors or ()]
        return HttpResponse({"data": result.data} | ({"errors": errors} if errors else {}))

    def _resolve_repository(self, info, owner, name):
        if f"{owner}/{name}" not in self.repo_names:
            raise GraphQLError("NOT_FOUND")
        entry_resolvers = dict.fromkeys(("issue", "pullRequest", "issueOrPullRequest"), self._resolve_entry)
        connection_resolvers = {
            "issues": self._build_listing_resolver("Issue", self.hidden_issue_count),
            "pullRequests": self._build_listing_resolver("PullRequest", 0),
        }
        return {"url": f"https://github.example/{self.repo_names[0]}"} | entry_resolvers | connection_resolvers

    def _build_listing_resolver(self, kind, hidden_count):
        entries = [entry for entry in self.entries.values() if entry["__typename"] == kind]
        numbers_by_cursor = {f"{entry['updatedAt']}/{entry['number']}": entry["number"] for entry in entries}
        cursors = sorted(numbers_by_cursor, reverse=True)

        def resolve_page(info, first=0, after=None, orderBy=None):
            remaining_cursors = [cursor for cursor in cursors[: self.max_listed_entries] if not after or cursor < after]
            page = remaining_cursors[: min(_validate_page_size(first), self.page_size)]
            nodes = [self._resolve_entry(info, numbers_by_cursor[cursor]) for cursor in page]
            return _build_connection(
                nodes, len(cursors) + hidden_count, len(remaining_cursors) > len(page), page[-1] if page else None
            )

        return resolve_page

    def _resolve_entry(self, info, number):
        if not (entry := self.entries.get(number)):
            raise GraphQLError("NOT_FOUND")
        path = "issues" if entry["__typename"] == "Issue" else "pull"
        return entry | {
            "url": f"https://github.example/{self.repo_names[0]}/{path}/{number}",
            "labels": _build_connection_resolver([{"name": name} for name in entry.get("labels", ())]),
            "commits": _build_connection_resolver([{"commit": {"oid": sha}} for sha in entry.get("commits", ())]),
            "closingIssuesReferences": _build_connection_resolver(
                [
                    {"number": number, "url": f"https://github.example/{repo}/issues/{number}"}
                    for repo, number in entry.get("closes", ())
                ]
            ),
        }


def _build_connection_resolver(nodes):
    def resolve_page(info, first, after=None):
        end = int(after or 0) + _validate_page_size(first)
        return _build_connection(nodes[int(after or 0) : end], len(nodes), end < len(nodes), str(end))

    return resolve_page


def _build_connection(nodes, total_count, has_next, cursor):
    return {"nodes": nodes, "totalCount": total_count, "pageInfo": {"hasNextPage": has_next, "endCursor": cursor}}


def _validate_page_size(first):
    if first > 100:
        raise GraphQLError("EXCESSIVE_PAGINATION")
    return first


@cache
def _load_schema(supports_sub_issues):
    return build_schema(
        SCHEMA.replace("SUB_ISSUES", "issueType: IssueType, parent: Issue" if supports_sub_issues else "")
    )


@cache
def _parse_query(query, supports_sub_issues):
    document = parse(query)
    return document, validate(_load_schema(supports_sub_issues), document)
