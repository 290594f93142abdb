"""Builders of rows for the record file."""

import hashlib


def make_sha(name):
    return hashlib.sha1(str(name).encode()).hexdigest()


def make_commit(
    message, day="2026-03-02", author="Ann <ann@example.org>", lines=1, name=None, repo="acme/shop", path="app.py"
):
    return {
        "kind": "commit",
        "repo": repo,
        "sha": make_sha(name or message),
        "message": message,
        "author": author,
        "authored_at": f"{day}T10:00:00Z",
        "files": [{"path": path, "added": lines, "deleted": 0}],
    }


def make_issue(key, title, **fields):
    return {"kind": "issue", "id": key, "title": title, "created_at": "2026-01-05T09:00:00Z", **fields}


def make_pull_request(number, title, commits=(), day="2026-03-03", **fields):
    merged = {"created_at": f"{day}T09:00:00Z", "merged_at": f"{day}T11:00:00Z", "author": "Ann <ann@example.org>"}
    shas = [record["sha"] for record in commits]
    return {"kind": "pr", "repo": "acme/shop", "number": number, "title": title, "commits": shas, **merged, **fields}


def make_worklog(key, hours, day="2026-03-02", author="Ann <ann@example.org>"):
    fields = {"issue": key, "author": author, "started_at": f"{day}T09:00:00Z", "seconds": round(hours * 3600)}
    return {"kind": "worklog", "id": f"{key}/{day}", **fields}


def make_fixes(count, start=0, **fields):
    """Return `count` commits, each of which becomes a unit with distinct evidence."""
    return [make_commit(f"fix: crash in importer step {number}", **fields) for number in range(start, start + count)]
