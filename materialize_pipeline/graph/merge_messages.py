"""Parses the merge and squash messages of each git host, and recognizes long-lived branches."""

import re
from posixpath import basename

from msgspec import Struct

from materialize_pipeline.domain.ids import NumberId, Series

MAX_SUBJECT_LENGTH = 1000
"""No host generates a longer subject. Truncating bounds the time spent in regular expressions."""

_NUMBER = r"(?P<number>[1-9][0-9]{0,8})"
_SUBJECT_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"Merge pull request #{_NUMBER} in \S+ from (?P<branch>\S+)",  # Bitbucket Data Center
        rf"Pull request #{_NUMBER}: (?P<title>.*)",
        rf"Merge (?:pull request|PR) #{_NUMBER}\b(?: from (?P<owner>[^\s/]+)(?:/(?P<branch>\S+))?)?",  # GitHub
        rf"Merge pull request '(?P<title>.*)' \(#{_NUMBER}\) from (?P<branch>\S+)",  # Gitea
        rf"Merged in (?P<branch>\S+) \(pull request #{_NUMBER}\)",  # Bitbucket Cloud
        rf"Merged PR {_NUMBER}\b:? ?(?P<title>.*)",  # Azure DevOps
        rf"Merge pull request {_NUMBER} from (?P<branch>\S+)",
        rf"(?:Auto merge of|Rollup merge of|Merge) #{_NUMBER}(?:$| - (?P<owner>[^\s:]+):(?P<branch>[^\s,]+))",  # bors
        rf"(?P<title>.*)\((?:pull request #|#|(?P<gitlab>!)){_NUMBER}\)\.?$",  # Squash merges
    )
)
_GITLAB_TRAILER = re.compile(rf"^See merge request ([\w./-]*)!{_NUMBER}\b", re.MULTILINE)
_APACHE_TRAILER = re.compile(rf"^(?:This c|C)loses #{_NUMBER} from [\w-]+/(?P<branch>\S*[^\s.])", re.MULTILINE)
_MERGED_BRANCH = re.compile(
    r"(?:\w+: )?merged? (?:remote(?:-tracking)? )?(?:branch |tag |in )?['\"`]?([^\s'\"`]+)", re.IGNORECASE
)
_LONG_LIVED_BRANCH = re.compile(
    r"(?:refs/heads/|origin/|upstream/)?"
    r"(?:main|master|trunk|dev|develop|development|next|stable|staging|qa|uat|prod|production"
    r"|releases?(?:[/-]v?[\d.x-]+)?|(?:branch-|v)?\d+(?:\.(?:\d+|x))+(?:-maintenance|-stable)?)",
    re.IGNORECASE,
)


class MergeMessage(Struct, frozen=True, gc=False):
    """The pull request that a merge or squash commit names. A field that the message lacks is empty."""

    series: Series
    number: int
    title: str = ""
    branch: str = ""
    branch_owner: str = ""
    """The account whose repository or fork contains `branch`."""
    repo: str = ""
    """The target repository, which only GitLab names."""

    def get_pull_id(self, commit_repo: str) -> NumberId:
        """History imported from another repository keeps that repository's numbers.

        A repository with the same name in another group is taken to be `commit_repo` before a move.
        """
        is_imported = self.repo and "/" in commit_repo and basename(self.repo) != basename(commit_repo)
        return NumberId(self.repo if is_imported else commit_repo, self.series, self.number)


def parse_merge_message(subject: str, body: str) -> MergeMessage | None:
    """Return None if the message names no pull request. Substring tests skip the patterns for most commits."""
    subject = subject[:MAX_SUBJECT_LENGTH].strip()
    if "See merge request" in body and (trailers := _GITLAB_TRAILER.findall(body)):
        branch = parse_merged_branch(subject) if subject.startswith("Merge branch") else ""
        repo, number = trailers[-1]
        return MergeMessage("!", int(number), title="" if branch else subject, branch=branch, repo=repo.lower())
    if "#" in subject or "(!" in subject or subject.startswith("Merge"):
        for pattern in _SUBJECT_PATTERNS:
            if match := pattern.match(subject):
                groups = match.groupdict("")
                return MergeMessage(
                    series="!" if groups.get("gitlab") else "#",
                    number=int(groups["number"]),
                    title=groups.get("title", "").strip(),
                    branch=groups.get("branch", ""),
                    branch_owner=groups.get("owner", ""),
                )
    if "loses #" in body and (match := _APACHE_TRAILER.search(body)):
        return MergeMessage("#", int(match["number"]), title=subject, branch=match["branch"])
    return None


def parse_merged_branch(subject: str) -> str:
    """Return the branch in a subject such as `Merge branch 'stable'`, or "" for any other subject."""
    match = _MERGED_BRANCH.match(subject)
    return match[1] if match else ""


def is_long_lived_branch(branch: str) -> bool:
    """Return whether `branch` is named like a trunk, release or environment branch."""
    return _LONG_LIVED_BRANCH.fullmatch(branch) is not None
