"""A seeded, changing set of records: issues, pull requests and commits that are added, edited, linked and deleted."""

import random

from materialize_pipeline_tests.support.records import make_commit, make_issue, make_pull_request

TITLE_PREFIXES = ["fix: repair", "feat: add", "docs: describe", "chore: bump", "test: cover"]
BOT_AUTHOR = "renovate[bot] <r@x.io>"
AUTHORS = ["Ann Lee <ann@example.org>", "Ann Lee <ann@home.example>", "Bo <bo@example.org>", BOT_AUTHOR]


class History:
    """`records` holds the current records by id. Ids are drawn from small ranges, so a repeated id is an edit."""

    def __init__(self, seed, max_commits=40):
        self.rng, self.records = random.Random(seed), {}
        self._max_commits = max_commits

    def apply_changes(self, count):
        """Apply `count` random changes to `records`, and return the records that they wrote."""
        weights = {
            self._generate_commit: 8,
            self._generate_issue: 2,
            self._generate_pull_request: 3,
            self._generate_link: 1,
            self._generate_deletion: 2,
        }
        changed_records = dict(self.rng.choices(list(weights), list(weights.values()))[0]() for _ in range(count))
        self.records |= changed_records
        return list(changed_records.values())

    def count_person_days(self):
        """Count distinct (person, day) pairs over the commits. Pull requests are a bot's, and add none."""
        return len(
            {
                (record["author"].split()[0], record["authored_at"][:10])
                for record in self.records.values()
                if record["kind"] == "commit" and "[bot]" not in record["author"]
            }
        )

    def _generate_title(self):
        return f"{self.rng.choice(TITLE_PREFIXES)} part {self.rng.randrange(3 * self._max_commits)}"

    def _choose_number(self):
        return self.rng.randrange(1, self._max_commits // 4)

    def _choose_issue_key(self):
        return f"PAY-{self._choose_number()}"

    def _choose_commit_name(self):
        return f"c{self.rng.randrange(self._max_commits)}"

    def _generate_commit(self):
        rng = self.rng
        message = self._generate_title() + (f"\n\nFixes {self._choose_issue_key()}" if rng.random() < 0.2 else "")
        day, name = f"2026-03-{rng.randrange(1, 10):02}", self._choose_commit_name()
        record = make_commit(message, day, rng.choice(AUTHORS), rng.randrange(50), name)
        return f"acme/shop@{record['sha']}", record

    def _generate_issue(self):
        key, title = self._choose_issue_key(), self._generate_title()
        return key, make_issue(key, title, closed_at=self.rng.choice([None, "2026-03-09T00:00:00Z"]))

    def _generate_pull_request(self):
        pull_number = self._choose_number()
        commits = [make_commit("", name=self._choose_commit_name()) for _ in range(2)]
        closes = [self._choose_issue_key()][: self.rng.randrange(2)]
        return f"acme/shop#{pull_number}", make_pull_request(
            pull_number, self._generate_title(), commits, "2026-03-10", closes=closes, author=BOT_AUTHOR
        )

    def _generate_link(self):
        from_id, to_id = self._choose_issue_key(), f"acme/shop#{self._choose_number()}"
        return f"{from_id} -> {to_id}", {"kind": "link", "from": from_id, "to": to_id}

    def _generate_deletion(self):
        item_id, _ = self.rng.choice([self._generate_commit, self._generate_issue, self._generate_pull_request])()
        return item_id, {"kind": "delete", "id": item_id}
