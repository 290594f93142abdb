"""A sample organization with teams, an epic, a rule, a bot, a review, a worklog and markup in a title."""

from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.support.records import make_commit, make_issue, make_pull_request, make_worklog

Q1, Q2 = ("2026-01-01", "2026-03-31"), ("2026-04-01", "2026-06-30")

ANN, BO, CY = "Ann Lee <ann@example.org>", "Bo Berg <bo@example.org>", "Cy Chen <cy@example.org>"
BOT = "dependabot[bot] <bot@example.org>"
MARKUP = "fix: </script><img src=x onerror=alert(1)> [bold]$x[/] \x1b[2J\u202eescape"

SETTINGS = """
[graph]
tracker_projects = ["PAY"]
[teams.Payments]
people = ["ANN@example.org"]
[teams."Platform <b>"]
people = ["Bo Berg <other@example.org>"]
repos = ["Infra"]
[[rules]]
label = "security"
category = "risk.security"
"""
TEAMS = {"Payments": (["Ann Lee"], []), "Platform <b>": (["Bo Berg"], ["acme/infra"])}
"""The authors and repositories that each team of `SETTINGS` resolves to."""


def make_records():
    refunds = [
        make_commit("feat: add refund form", "2026-03-31", ANN, 120),
        make_commit("feat: add refund mail", "2026-04-01", BO, 45),
        make_commit("test: cover refunds", "2026-04-02", ANN, 30),
    ]
    return [
        make_issue("PAY-1", "Refunds <i>epic</i>", type="Epic", url="https://jira.example.org/browse/PAY-1"),
        make_issue("PAY-2", "Add refunds to the checkout", parent="PAY-1", url="https://jira.example.org/browse/PAY-2"),
        make_pull_request(
            7,
            "Add refunds",
            refunds,
            "2026-04-03",
            closes=["PAY-2"],
            url="javascript:alert(1)",
            author=ANN,
            reviews=[{"author": CY, "submitted_at": "2026-04-02T15:00:00Z"}],
        ),
        *refunds,
        make_commit("PAY-1 docs: outline the refund design", "2026-05-04", CY, 9),
        make_issue("PAY-3", "Rotate the signing keys", labels=["Security"]),
        make_commit("PAY-3 rotate keys", "2026-05-04", ANN, 14, repo="acme/infra"),
        make_worklog("PAY-3", 6, "2026-05-03", ANN),
        make_issue("PAY-4", "Answer a customer's billing question", closed_at="2026-05-20T09:00:00Z"),
        make_issue("PAY-5", "An idea for later"),
        make_commit("fix: crash on empty basket", "2026-01-15", ANN, 7),
        make_commit("docs: explain coupons", "2026-01-15", ANN, 11),
        make_commit("refactor: split the deploy script", "2026-02-10", CY, 60, repo="acme/infra"),
        make_commit("fix: wrong tax rounding", "2026-04-02", ANN, 3),
        make_commit("fix: flaky deploy lock", "2026-06-30", CY, 21, repo="acme/infra"),
        make_commit(MARKUP, "2026-06-10", BO, 2),
        make_commit("Bump lodash to 4.17.21", "2026-05-05", BOT, 400),
        make_commit("feat: add gift cards", "2026-07-01", CY, 80),
        make_commit("fix: typo in the receipt", "2025-12-31", BO, 1),
    ]


def populate_organization(project):
    """Fill `project` with units that are ok, overridden, stale and pending, and return it."""
    project.configure(SETTINGS)
    project.run(project.write(*make_records()))
    later_commits = (
        make_commit("PAY-2 fix: refund twice", "2026-06-01", ANN, 5),
        make_commit("perf: cache prices", "2026-06-10", BO, 17),
    )
    pipeline = Pipeline()
    pipeline.sync([project.write(*later_commits, name="later.jsonl")])
    pipeline.refresh()
    assert project.count_statuses().keys() >= {"ok", "overridden", "stale", "pending"}
    return project
