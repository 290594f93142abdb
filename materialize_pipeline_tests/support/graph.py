"""Item factories, and summaries of the graph that the items produce.

A short id omits `REPO`: `#7`, `!7` or `@a`. A day is an offset from 2024-01-01.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta

from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.effort.work_graph import build_work_graph
from materialize_pipeline.graph.node import build_node
from materialize_pipeline.settings import GraphSettings

REPO = "acme/shop"
ANN = "Ann Lee <ann@example.org>"
BO = "Bo Ash <bo@example.org>"
CY = "Cy Dunn <cy@example.org>"
BOT = "dependabot[bot] <49699333+dependabot[bot]@users.noreply.github.com>"


def to_datetime(day):
    return datetime(2024, 1, 1, 12, tzinfo=UTC) + timedelta(days=day)


def expand_id(short_id):
    return REPO + short_id if short_id[0] in "#!@" else short_id


def make_commit(sha, message="", day=0, lines=10, repo=REPO, **fields):
    title, _, body = (message or f"Change {sha}").partition("\n")
    fields = {"author": ANN, "created_at": to_datetime(day), "files": (FileChange("app.py", lines, 0),), **fields}
    return Item(id=f"{repo}@{sha}", kind="commit", repo=repo, title=title, body=body, **fields)


def make_pull(number, shas="", day=0, merged=True, **fields):
    """`shas` is an iterable, so "ab" lists the commits `a` and `b`. The merge is one day after `day`."""
    fields = {"created_at": to_datetime(day), "closed_at": to_datetime(day + 1) if merged else None, **fields}
    commit_ids = tuple(f"{REPO}@{sha}" for sha in shas)
    return Item(id=f"{REPO}#{number}", kind="pr", repo=REPO, commits=commit_ids, **fields)


def make_issue(short_id, day=0, closed_day=None, **fields):
    closed_at = None if closed_day is None else to_datetime(closed_day)
    return Item(id=expand_id(short_id), kind="issue", created_at=to_datetime(day), closed_at=closed_at, **fields)


def make_worklog(issue_id, hours, day=0, author=ANN, name=None):
    fields = {"issue": issue_id, "author": author, "created_at": to_datetime(day), "seconds": round(hours * 3600)}
    return Item(id=f"worklog:{name or issue_id}", kind="worklog", **fields)


def make_link(source_id, target_id):
    return Item(id=f"link:{source_id}:{target_id}", kind="link", closes=(expand_id(source_id), expand_id(target_id)))


def make_deletion(short_id):
    return Item(id=expand_id(short_id), kind="delete")


def build_graph(*items, **options):
    """`options` are fields of `GraphSettings`."""
    settings = GraphSettings(**options)
    return build_work_graph([build_node(item, settings) for item in items], settings)


def format_units(*items, **options):
    """Return a set with one string per unit: its members' short ids, in order."""
    units = build_graph(*items, **options).units
    return {" ".join(member.item_id.removeprefix(REPO) for member in unit.members) for unit in units}


def list_effort_rows(*items, **options):
    return [row for unit in build_graph(*items, **options).units for row in unit.effort]


def sum_effort(*items, **options):
    """Return `(active_days, lines)` by each unit's short id."""
    return {
        unit.id.removeprefix(REPO): (sum(row.active_days for row in unit.effort), sum(row.lines for row in unit.effort))
        for unit in build_graph(*items, **options).units
    }


def sum_days_by_role(*items, **options):
    """Return the non-zero `effort_days` by author and role."""
    days = Counter()
    for row in list_effort_rows(*items, **options):
        days[row.author, row.role] += row.days
    return dict(+days)
