"""Builds the GraphQL queries. A selection is the part of a query inside `repository { ... }`."""

from collections.abc import Iterable

AUTHOR_FIELDS = "author { __typename login ... on User { name } }"
PAGE_INFO_FIELDS = "totalCount pageInfo { hasNextPage endCursor }"
COUNT_SELECTION = "issues { totalCount } pullRequests { totalCount }"

NESTED_CONNECTIONS = {
    "labels": "name",
    "commits": "commit { oid }",
    "closingIssuesReferences": "number url",
}
"""Maps each paginated field of an entry to the fields selected from its nodes."""


def build_query(selection: str) -> str:
    after_declaration = ", $after: String" if "$after" in selection else ""  # GraphQL rejects an unused variable.
    repository = f"repository(owner: $owner, name: $name) {{ {selection} }}"
    return f"query($owner: String!, $name: String!{after_declaration}) {{ {repository} }}"


def build_changes_selection(connection_name: str, page_size: int, *, include_sub_issues: bool) -> str:
    fields = f"number url title body state createdAt updatedAt {AUTHOR_FIELDS} {_select_connection('labels', 20)}"
    if connection_name == "issues":
        fields += " closedAt stateReason"
        if include_sub_issues:
            fields += " issueType { name } parent { number url title }"
    else:
        connections = f"{_select_connection('commits', 100)} {_select_connection('closingIssuesReferences', 20)}"
        fields += f" mergedAt headRefName mergeCommit {{ oid }} {connections}"
    arguments = f"first: {page_size}, after: $after, orderBy: {{field: UPDATED_AT, direction: DESC}}"
    return f"page: {connection_name}({arguments}) {{ {PAGE_INFO_FIELDS} nodes {{ {fields} }} }}"


def build_nested_selection(connection_name: str, number: int, field_name: str) -> str:
    """Select the next page of one of an entry's `NESTED_CONNECTIONS`."""
    entry_field = "issue" if connection_name == "issues" else "pullRequest"
    connection = _select_connection(field_name, 100, ", after: $after")
    return f"entry: {entry_field}(number: {number}) {{ number {connection} }}"


def build_lookup_selection(numbers: Iterable[int]) -> str:
    fields = "... on Issue { number url updatedAt } ... on PullRequest { number url updatedAt }"
    return "url " + " ".join(
        f"{format_lookup_alias(number)}: issueOrPullRequest(number: {number}) {{ {fields} }}" for number in numbers
    )


def format_lookup_alias(number: int) -> str:
    return f"n{number}"


def _select_connection(field_name: str, page_size: int, extra_arguments: str = "") -> str:
    nodes = f"nodes {{ {NESTED_CONNECTIONS[field_name]} }}"
    return f"{field_name}(first: {page_size}{extra_arguments}) {{ {PAGE_INFO_FIELDS} {nodes} }}"
