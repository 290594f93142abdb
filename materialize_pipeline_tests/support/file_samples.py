"""Small valid inputs for each file format."""

import json

TIMESTAMP = "2026-03-01T09:00:00Z"

ISSUE_RECORD = {"kind": "issue", "id": "pay-12", "title": "Café closes"}
PULL_RECORD = {"kind": "pr", "repo": "Acme/Shop", "number": 7}
COMMIT_RECORD = {"kind": "commit", "repo": "Acme/Shop", "sha": "ABC123", "authored_at": "2026-03-01T23:30:00-08:00"}
WORKLOG_RECORD = {
    "kind": "worklog",
    "id": "10042",
    "issue": "pay-12",
    "author": "Ann <ann@example.org>",
    "started_at": "2026-03-02T23:00:00-08:00",
    "seconds": 7200,
}

GH_PULL = {
    "number": 7,
    "title": "Retry payments",
    "url": "https://github.com/Acme/Shop/pull/7",
    "author": {"login": "app/renovate", "is_bot": True},
    "labels": [{"name": "bug"}],
    "headRefName": "retry",
    "state": "MERGED",
    "mergedAt": TIMESTAMP,
    "mergeCommit": {"oid": "abc"},
    "commits": [{"oid": "def", "messageHeadline": "Retry"}],
    "closingIssuesReferences": [{"number": 3, "url": "https://github.com/Acme/Plans/issues/3"}],
}
REST_PULL = {
    "number": 7,
    "title": "Retry payments",
    "url": "https://api.github.com/repos/Acme/Shop/pulls/7",
    "html_url": "https://github.com/Acme/Shop/pull/7",
    "user": {"login": "renovate[bot]", "type": "Bot"},
    "labels": [{"name": "bug"}],
    "head": {"ref": "retry", "repo": {"license": {"key": "mit"}}},
    "state": "closed",
    "merged_at": TIMESTAMP,
    "merge_commit_sha": "abc",
    "commits": 1,
}

JIRA_CSV = '''\
Summary,Issue key,Issue id,Issue Type,Status,Resolution,Created,Resolved,Labels,Labels,Description,Parent id,\
Custom field (Epic Link)
"Pay, ""later""",PAY-1,101,Story,Done,Done,05/Dec/25 2:05 PM,06/Dec/25 12:34 AM,web,café,"One
Two",,PAY-90
Add the button,PAY-2,102,Sub-task,Closed,Won't Do,05/Dec/25 12:05 PM,06/Dec/25 1:00 PM,,,,101,
'''


def format_json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def make_jira_issue(**fields):
    return {"key": "PAY-12", "fields": {"summary": "Card fails", "created": "2026-03-01T09:00:00.000+0100"} | fields}


def make_csv_with_dates(*dates):
    return "Issue key;Summary;Created\n" + "".join(f"PAY-{index};Title;{date}\n" for index, date in enumerate(dates))
