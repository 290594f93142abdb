"""The sources and settings of the released home. Between them they set every stored field of an item."""

import json

from materialize_pipeline_tests.support.repository import Repository

LLM_WINDOW_START = "2026-01-01"
"""Units before this day get only a local answer."""

ADAPTATION_COMMIT_COUNT = 520
"""The local categorizer adapts from 512 commits on."""

JIRA_ISSUE_COUNT = 1250
"""A sync stores its page token after each 1,000 items."""

SETTINGS = """
[local]
adapt = true

[teams.payments]
people = ["Ann Lee"]

[[rules]]
label = "security"
category = "risk.security"

[[rules]]
type = "Task"
title = '^upgrade'
category = "maintenance"
"""

# No date shows the day-month order, so the file is refused without `--date-order`.
JIRA_CSV = """\
Issue key,Summary,Issue Type,Status,Labels,Created,Resolved,Description
SHOP-1,Basket empties after login,Bug,Done,basket,03/02/2026 09:00,05/02/2026 17:00,Login replaces the session.
SHOP-2,Escape the search term,Bug,Done,security,04/02/2026 09:00,06/02/2026 12:00,
SHOP-3,Upgrade the database driver,Task,Done,,05/02/2026 09:00,07/02/2026 12:00,
SHOP-4,Offer gift cards,Story,Done,,06/02/2026 09:00,09/02/2026 12:00,Customers ask for them.
"""

# No entry has a `url`, so the repository comes from `--file-repo`.
GITHUB_EXPORT = [
    {"number": 5, "title": "Cache the price list", "state": "MERGED", "mergedAt": "2026-02-12T10:00:00Z"},
]

BOT = "dependabot[bot] <support@github.com>"
BO = "Bo Chen <bo@example.org>"


def create_repository(directory):
    """Return the sha of the commit that the GitHub stand-in's pull request holds."""
    repository = Repository(directory, origin="https://github.com/acme/shop.git")

    def create_commit(message, day, files, **options):
        return repository.commit(message, files, date=f"{day}T23:30:00-08:00", **options)

    create_commit(
        "Set up the project", "2025-06-02", {".gitattributes": "client/* linguist-generated\n", "app.py": "1\n"}
    )
    create_commit("Stop the importer from crashing on empty rows", "2025-06-03", {"importer.py": "1\n2\n"})
    create_commit("Explain the deployment", "2025-06-04", {"docs/deploy.md": "1\n"}, author=BO)
    repository.run_git("switch", "--quiet", "--create", "SHOP-1-keep-basket")
    create_commit("Keep the basket across sessions", "2026-02-03", {"basket.py": "1\n2\n3\n"})
    create_commit("Test the basket after login", "2026-02-04", {"tests/test_basket.py": "1\n"}, author=BO)
    repository.run_git("switch", "--quiet", "main")
    message = "Merge pull request #7 from acme/SHOP-1-keep-basket\n\nKeep the basket"
    repository.merge("SHOP-1-keep-basket", message, date="2026-02-05T10:00:00Z")
    message = "feat: add gift cards (#8)\n\nFixes SHOP-4. Mail ann@example.org, with password=hunter2secret."
    create_commit(message, "2026-02-09", {"gift.py": "1\n", "client/api.py": "1\n" * 50, "app.py": None})
    create_commit("Bump lodash from 4.17.20 to 4.17.21 (#9)", "2026-02-10", {"package.json": "{}\n"}, author=BOT)
    return create_commit("Round the totals once", "2026-02-11", {"totals.py": "1\n2\n"})


def build_commit_record(index, message, day):
    return {
        "kind": "commit",
        "repo": "acme/payments",
        "sha": f"{index:040x}",
        "message": message,
        "author": "Ann Lee <ann@example.org>",
        "authored_at": f"{day}T10:00:00+02:00",
        "files": [{"path": f"src/step{index % 7}.py", "added": 1 + index % 40, "deleted": index % 5}],
    }


def build_records(titles):
    """Return the record file's entries. `titles` maps the key of each resolved issue to its title."""
    subjects = ["fix: requeue the frobnicator", "feat: expose the ledger", "docs: describe the runbook"]
    records = [
        build_commit_record(index, f"{subjects[index % 3]} in region {index}", f"2024-03-{1 + index % 28:02}")
        for index in range(1, ADAPTATION_COMMIT_COUNT + 1)
    ]
    records.append(build_commit_record(900, "Requeue the frobnicator", "2025-01-10"))
    retry_commit = build_commit_record(901, "Retry once", "2026-03-02")
    times = {"created_at": "2026-03-01T09:00:00Z", "closed_at": "2026-03-04T09:00:00Z"}
    pull_request = {"kind": "pr", "repo": "acme/payments", "merged_at": "2026-03-03T10:00:00Z", "author": "bo"}
    return [
        *records,
        retry_commit,
        {"kind": "issue", "id": "OPS-1", "title": "Card payments", "type": "Epic", "closed_at": None},
        *(
            {"kind": "issue", "id": key, "title": title, "body": f"Reported in {key}.", "parent": "OPS-1", **times}
            for key, title in titles.items()
        ),
        {"kind": "issue", "id": "OPS-20", "title": "Audit refunds", "parent": "OPS-9", "parent_title": "SOX", **times},
        pull_request | {"number": 1, "title": "Retry a card", "closes": ["OPS-2"], "commits": [retry_commit["sha"]]},
        pull_request | {"number": 2, "title": "Log the gateway's errors", "branch": "OPS-4-logs", "labels": ["logs"]},
        pull_request | {"number": 3, "title": "Refresh the lock file", "author": "updater", "is_bot": True},
        pull_request | {"number": 4, "title": "Index the refunds table"},
        {"kind": "link", "from": "OPS-3", "to": "acme/payments#4"},
        {"kind": "delete", "id": "acme/shop#21"},
    ]


def write_records(path, titles):
    path.write_text("".join(json.dumps(record) + "\n" for record in build_records(titles)))


def populate_github(server, commit_sha):
    server.put(20, title="Totals are a cent off", state="CLOSED", closedAt="2026-02-12T09:00:00Z")
    server.put(21, title="Spam", state="CLOSED", closedAt="2026-02-12T09:00:00Z")
    server.put(
        22,
        "PullRequest",
        title="Round totals at the end",
        closes=[("acme/shop", 20)],
        state="MERGED",
        mergedAt="2026-02-12T09:00:00Z",
        mergeCommit={"oid": commit_sha},
    )
    server.wait(86_400)


def populate_jira(server):
    """The issues are open, so they add items and no units."""
    for number in range(1, JIRA_ISSUE_COUNT + 1):
        server.put(number, description=f"Description {number}", labels=["backlog"])
    server.wait(86_400)
