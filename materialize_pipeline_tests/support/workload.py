"""The standard workload, as a seeded record file.

Each unit has 1 issue (title 40-80 characters, body 150-900), 1-2 pull requests (40-80, 100-900) and 1-5 commits of 2
files. Write one with `python -m materialize_pipeline_tests.support.workload FILE UNITS`.
"""

import argparse
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec


def _split_words(text):
    return text.split()


START_TIME = datetime(2024, 1, 1, 8, tzinfo=UTC)
MINUTES_PER_DAY = 1440
REPOS = _split_words("acme/shop acme/payments acme/mobile acme/platform acme/search acme/infra")
VERBS = _split_words(
    "Add Fix Refactor Update Remove Support Improve Document Test Handle Upgrade Harden Simplify Migrate"
)
NOUNS = _split_words(
    "account address alert audit basket billing browser cache catalog checkout client config coupon currency customer "
    "dashboard database delivery discount export filter gateway import index inventory invoice ledger locale login "
    "metrics order payment permission pipeline price profile query queue receipt refund report request schema search "
    "session shipment subscription template token upload warehouse webhook worker"
)
VOCABULARY = NOUNS + _split_words(
    "the the the a a an of of to to in in on for for with when after before because and and but is are was should "
    "must can not now still only every each new old empty missing slow large wrong expired duplicate returns fails "
    "shows sends reads writes retries loads keeps needs allows changes error timeout page field value user team"
)
AUTHORS = [
    f"{first_name} {last_name} <{first_name}.{last_name}@example.org>"
    for first_name in _split_words("Ada Bo Cy Dev Eli Fay")
    for last_name in _split_words("Ash Birch Cedar Elm Fir Oak")
]


def write_workload(path, unit_count, seed=0, changed=0.0):
    """Write the record file and return `path`.

    `changed` is the fraction of units whose issue title is edited. All other lines are the same for any `changed`.
    """
    encoder = msgspec.json.Encoder()
    with Path(path).open("wb") as file:
        for index in range(unit_count):
            is_edited = int((index + 1) * changed + 1e-9) > int(index * changed + 1e-9)
            file.write(encoder.encode_lines(generate_unit_records(index, seed, is_edited)))
    return path


def generate_unit_records(index, seed=0, is_edited=False):
    """Return the records of the unit whose id is `PAY-<index + 1>`."""
    rng = random.Random(f"{seed}/{index}")
    repo, author = rng.choice(REPOS), rng.choice(AUTHORS)
    created_at = START_TIME + timedelta(minutes=rng.randrange(720 * MINUTES_PER_DAY))
    title = _generate_title(rng)
    issue = {
        "kind": "issue",
        "id": f"PAY-{index + 1}",
        "title": f"Reworded: {title}"[:80] if is_edited else title,
        "body": _generate_body(rng, 150, 900),
        "type": rng.choice(["Bug", "Story", "Task"]),
        "labels": rng.sample(NOUNS, rng.randint(0, 2)),
        "created_at": created_at,
        "closed_at": created_at + timedelta(days=6),
    }
    commits = [_generate_commit(rng, repo, author, created_at) for _ in range(rng.randint(1, 5))]
    pull_request_count = rng.randint(1, 2)
    pull_requests = [
        {
            "kind": "pr",
            "repo": repo,
            "number": 2 * index + offset + 1,
            "title": _generate_title(rng),
            "body": _generate_body(rng, 100, 900),
            "author": author,
            "created_at": created_at + timedelta(hours=1),
            "merged_at": created_at + timedelta(days=5, hours=2),
            "closes": [issue["id"]],
            "commits": [commit["sha"] for commit in commits[offset::pull_request_count]],
        }
        for offset in range(pull_request_count)
    ]
    return [issue, *pull_requests, *commits]


def _generate_commit(rng, repo, author, issue_created_at):
    files = [
        {"path": f"src/{rng.choice(NOUNS)}/{name}.py", "added": rng.randint(1, 120), "deleted": rng.randint(0, 60)}
        for name in rng.sample(NOUNS, 2)
    ]
    return {
        "kind": "commit",
        "repo": repo,
        "sha": f"{rng.getrandbits(160):040x}",
        "message": _generate_title(rng, 25, 60),
        "author": author,
        "authored_at": issue_created_at + timedelta(minutes=rng.randint(60, 5 * MINUTES_PER_DAY)),
        "files": files,
    }


def _generate_title(rng, min_length=40, max_length=80):
    text = f"{rng.choice(VERBS)} {' '.join(rng.choices(VOCABULARY, k=40))}"
    return _fit_length(text, rng.randint(min_length, max_length))


def _generate_body(rng, min_length, max_length):
    length, text = rng.randint(min_length, max_length), ""
    while len(text) < length:
        text += " ".join(rng.choices(VOCABULARY, k=rng.randint(8, 20))).capitalize() + ". "
    return _fit_length(text, length)


def _fit_length(text, length):
    """Return exactly `length` characters, with no trailing whitespace."""
    return text[:length].rstrip().ljust(length, "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the standard workload as a record file.")
    parser.add_argument("path", metavar="FILE")
    parser.add_argument("unit_count", type=int, metavar="UNITS")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--changed", type=float, default=0.0, metavar="FRACTION")
    write_workload(**vars(parser.parse_args()))
