"""Derives activity from nodes: who changed how much on which day, with which co-authors and reviewers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.effort.counted_nodes import (
    RewrittenBranch,
    list_pulls_without_commits,
    list_rewritten_branches,
)
from materialize_pipeline.effort.model import EffortModel
from materialize_pipeline.graph.grouping import Grouping
from materialize_pipeline.graph.node import BranchDay, Node
from materialize_pipeline.identity.people import AuthorKey, People, identify_people


class Activity(Struct, gc=False):
    """One change, or the part of a squash that one person wrote on one day. People are given by display name."""

    day: date
    repo: str
    person: str
    is_bot: bool
    lines: int
    size: float
    is_active: bool = True
    """Whether it counts toward `active_days`. False for a squash whose synced branch commits do."""
    co_authors: tuple[str, ...] = ()
    reviews: tuple[tuple[str, date], ...] = ()
    """Each distinct reviewer and day."""


class ActivityIndex:
    """The activities of each node. The totals are independent of the units, so that they can check the units' sums."""

    def __init__(
        self, nodes: list[Node], grouping: Grouping, configured_aliases: Mapping[str, Iterable[str]], model: EffortModel
    ) -> None:
        self._nodes, self._pulls, self._model = nodes, grouping.pulls, model
        annotated_indexes = [
            index
            for index, node in enumerate(nodes)
            if node.co_authors or node.reviews or node.branch_days or node.is_agent
        ]
        self.people = _identify_people(nodes, annotated_indexes, grouping, configured_aliases)
        self._names = self.people.names_by_author
        build_activity = self._build_activity
        self.activities: list[Sequence[Activity]] = [
            (build_activity(node),) if node.kind == "commit" else () for node in nodes
        ]
        """By node index."""
        for pull in list_pulls_without_commits(nodes, grouping.pulls, grouping.edges):
            self.activities[pull] = (build_activity(nodes[pull]),)
        for index in annotated_indexes:
            for activity in self.activities[index]:
                self._assign_authors(index, activity)
        landing_commits = set()
        for branch in list_rewritten_branches(nodes, grouping.pulls):
            self._count_branch_once(branch)
            landing_commits.update(branch.landing_commits)
        for index in annotated_indexes:
            if nodes[index].branch_days and index not in landing_commits:
                self._apply_branch_days(index)
        self._assign_reviews([index for index in annotated_indexes if nodes[index].reviews])

        activities = [activity for node_activities in self.activities for activity in node_activities]
        self.line_count = sum([activity.lines for activity in activities])
        self.person_day_count = len(
            {(activity.person, activity.day) for activity in activities if activity.is_active and not activity.is_bot}
        )

    def _build_activity(self, node: Node) -> Activity:
        is_bot = node.is_bot or node.is_agent
        size = self._model.compute_size(node.line_count, node.deleted_line_count)
        person = self._names[node.author, is_bot]
        return Activity(to_date(node.local_day or 0), node.repo, person, is_bot, node.line_count, size)

    def _get_pull(self, index: int) -> int:
        """Return the pull request that the node lands or belongs to, or else `index`."""
        pull = self._pulls.landed_by_commit.get(index)
        if pull is None or self._nodes[pull].kind != "pr":
            return self._pulls.owner_by_commit.get(index, index)
        return pull

    def _get_author_name(self, node: Node) -> str:
        """Return "" unless the author is a person."""
        return self._names[node.author, False] if node.author and not (node.is_bot or node.is_agent) else ""

    def _assign_authors(self, index: int, activity: Activity) -> None:
        """An agent's work goes to its first co-author, or else to the author of its pull request."""
        node = self._nodes[index]
        co_authors = [self._names[author, False] for author in node.co_authors]
        if node.is_agent:
            person = co_authors[0] if co_authors else self._get_author_name(self._nodes[self._get_pull(index)])
            if person:
                activity.person, activity.is_bot = person, False
        _add_co_authors(activity, co_authors)

    def _count_branch_once(self, branch: RewrittenBranch) -> None:
        branch_activities = [activity for commit in branch.branch_commits for activity in self.activities[commit]]
        if branch.uses_landing_lines:
            if branch_activities:
                for commit in branch.landing_commits:
                    self.activities[commit] = [
                        part
                        for squash in self.activities[commit]
                        for part in _split_squash(replace(squash, is_active=False), branch_activities)
                    ]
            for activity in branch_activities:
                activity.lines, activity.size = 0, 0
            return
        for commit in branch.landing_commits:
            for squash in self.activities[commit]:
                if co_authors := _list_missing_co_authors(squash, branch_activities):
                    for activity in branch_activities:
                        _add_co_authors(activity, co_authors)
            self.activities[commit] = ()

    def _apply_branch_days(self, index: int) -> None:
        (squash,) = self.activities[index]

        def build_activity(branch_day: BranchDay) -> Activity:
            size = self._model.compute_size(branch_day.line_count, branch_day.deleted_line_count)
            activity = replace(squash, day=to_date(branch_day.local_day), size=size, co_authors=())
            if branch_day.author:
                activity.person, activity.is_bot = self._names[branch_day.author, False], False
            return activity

        self.activities[index] = _split_squash(squash, list(map(build_activity, self._nodes[index].branch_days)))

    def _assign_reviews(self, reviewed_indexes: list[int]) -> None:
        """A review of a pull request or of its squash covers all its commits. Any other covers only its own commit."""
        if not reviewed_indexes:
            return
        nodes = self._nodes
        reviewed_by_scope = defaultdict(list)
        for index in reviewed_indexes:
            pull = self._get_pull(index)
            covers_pull = self._pulls.landed_by_commit.get(index) == pull and self._pulls.commits_by_pull.get(pull)
            reviewed_by_scope[pull if covers_pull else index].append(nodes[index])
        for index, activities in enumerate(self.activities):
            if not activities:
                continue
            pull = self._get_pull(index)
            reviewed_nodes = [
                *reviewed_by_scope.get(index, ()),
                *(reviewed_by_scope.get(pull, ()) if pull != index else ()),
            ]
            if not reviewed_nodes:
                continue
            reviews, pull_author = self._list_reviews(reviewed_nodes), self._get_author_name(nodes[pull])
            for activity in activities:
                if not activity.is_bot or nodes[index].is_agent:
                    authors = {pull_author, activity.person, *activity.co_authors}
                    activity.reviews = tuple(review for review in reviews if review[0] not in authors)

    def _list_reviews(self, reviewed_nodes: list[Node]) -> list[tuple[str, date]]:
        """Return each reviewer with the days of their dated reviews, or else with the day of the reviewed node."""
        dated_reviews: dict[tuple[str, date], None] = {}
        default_days: dict[str, date] = {}
        for node in reviewed_nodes:
            for review in node.reviews:
                reviewer = self._names[review.author, False]
                if review.local_day is not None:
                    dated_reviews[reviewer, to_date(review.local_day)] = None
                elif node.local_day is not None:
                    default_days.setdefault(reviewer, to_date(node.local_day))
        for reviewer, _ in dated_reviews:
            default_days.pop(reviewer, None)
        return [*dated_reviews, *default_days.items()]


def _identify_people(
    nodes: list[Node], annotated_indexes: list[int], grouping: Grouping, configured_aliases: Mapping[str, Iterable[str]]
) -> People:
    item_counts: Counter[AuthorKey] = Counter(
        [(node.author, node.is_bot or node.is_agent) for node in nodes if node.author or node.kind == "commit"]
    )
    mention_counts = Counter(worklog.author for worklogs in grouping.worklogs_by_issue.values() for worklog in worklogs)
    for index in annotated_indexes:
        node = nodes[index]
        mention_counts.update(node.co_authors)
        mention_counts.update([review.author for review in node.reviews])
        mention_counts.update([branch_day.author for branch_day in node.branch_days if branch_day.author])
    return identify_people(item_counts, configured_aliases, mention_counts)


def _add_co_authors(activity: Activity, co_authors: Iterable[str]) -> None:
    if not activity.is_bot:
        names = dict.fromkeys((*activity.co_authors, *co_authors))
        activity.co_authors = tuple(name for name in names if name != activity.person)


def _list_missing_co_authors(squash: Activity, branch_activities: list[Activity]) -> list[str]:
    """Hosts name every author of a branch as a co-author of its squash. Those already have their own activity."""
    if not squash.co_authors:
        return []
    branch_people = {person for activity in branch_activities for person in (activity.person, *activity.co_authors)}
    return [person for person in squash.co_authors if person not in branch_people]


def _split_squash(squash: Activity, branch_activities: list[Activity]) -> list[Activity]:
    """Divide `squash` among the branch's people and days, by their sizes, or equally if all are 0.

    Bots get a part only if no person is on the branch.
    """
    sizes: defaultdict[tuple[date, str, bool, tuple[str, ...]], float] = defaultdict(float)
    for activity in [activity for activity in branch_activities if not activity.is_bot] or branch_activities:
        sizes[activity.day, activity.person, activity.is_bot, activity.co_authors] += activity.size
    weights = list(sizes.values()) if any(sizes.values()) else [1.0] * len(sizes)
    cumulative_weights = list(accumulate(weights, initial=0.0))
    total_weight = cumulative_weights[-1]
    line_ranges = pairwise(round(squash.lines * weight / total_weight) for weight in cumulative_weights)
    missing_co_authors = _list_missing_co_authors(squash, branch_activities)
    parts = []
    for (day, person, is_bot, co_authors), weight, (start, end) in zip(sizes, weights, line_ranges, strict=True):
        size = squash.size * weight / total_weight
        parts.append(
            part := Activity(day, squash.repo, person, is_bot, end - start, size, squash.is_active, co_authors)
        )
        if missing_co_authors:
            _add_co_authors(part, missing_co_authors)
    return parts


@cache
def to_date(days_since_epoch: int) -> date:
    return date(1970, 1, 1) + timedelta(days=days_since_epoch)
