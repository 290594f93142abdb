"""The properties of the estimate, on seeded random inputs."""

import random
from calendar import monthrange
from collections import Counter
from datetime import date
from itertools import pairwise

import pytest

from materialize_pipeline.domain.items import BranchCommit, FileChange, Review
from materialize_pipeline.effort.model import DEFAULT_MODEL
from materialize_pipeline_tests.support.graph import (
    ANN,
    BO,
    BOT,
    CY,
    build_graph,
    expand_id,
    list_effort_rows,
    make_commit,
    make_pull,
    make_worklog,
    sum_days_by_role,
    to_datetime,
)

SEEDS = range(10)
AGENTS = [
    "Claude <noreply@anthropic.com>",
    "Claude Opus 4.5 (1M context) <noreply@anthropic.com>",
    "Cursor Agent <cursoragent@cursor.com>",
    "Copilot <175728472+Copilot@users.noreply.github.com>",
    "devin-ai-integration[bot] <158243242+devin-ai-integration[bot]@users.noreply.github.com>",
    "aider (gpt-4o) <noreply@aider.chat>",
    "Codex <codex@openai.com>",
]
estimate_days = DEFAULT_MODEL.estimate_days


def sum_days(*items):
    return sum(row.days for row in list_effort_rows(*items))


def generate_files(rng, line_count, suffix):
    bounds = [0, *sorted(rng.sample(range(1, line_count), rng.randrange(40))), line_count]
    return tuple(FileChange(f"src/{start}.{suffix}", end - start) for start, end in pairwise(bounds))


@pytest.mark.parametrize("seed", SEEDS)
def test_feature_outweighs_a_typo_8_times_and_a_data_dump_weighs_at_most_5_features(seed):
    rng = random.Random(seed)
    typo = sum_days(make_commit("a", files=(FileChange("README.md", 1, 1),)))
    feature = sum_days(make_commit("a", files=generate_files(rng, 2000, "py")))
    dump = sum_days(make_commit("a", files=generate_files(rng, 800_000, "csv")))
    assert feature >= 8 * typo > 0
    assert dump <= 5 * feature


def test_deleting_costs_less_than_writing():
    assert (
        0 < sum_days(make_commit("a", files=(FileChange("a.py", 0, 500),))) < sum_days(make_commit("a", lines=500)) / 3
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("trailers", ["", f"Reviewed-by: {BO}\nCo-authored-by: {CY}"])
def test_20_commits_on_one_day_weigh_as_their_squash(seed, trailers):
    rng = random.Random(seed)
    files = [FileChange("a.py", rng.randrange(10 ** rng.randint(1, 3)), rng.randrange(50)) for _ in range(20)]
    commits = [make_commit(f"c{index}", f"Fix #1\n{trailers}", files=(file,)) for index, file in enumerate(files)]
    squash = make_commit("s", f"Fix #1\n{trailers}", files=tuple(files))
    assert sum_days_by_role(*commits) == pytest.approx(sum_days_by_role(squash))


@pytest.mark.parametrize("seed", SEEDS)
def test_reviewer_earns_more_than_nothing_and_less_than_the_author(seed):
    rng = random.Random(seed)
    co_authors = "".join(f"Co-authored-by: Person No{index} <{index}@example.org>\n" for index in range(seed))
    reviews = tuple(Review(BO, to_datetime(rng.randrange(9))) for _ in range(rng.randint(1, 30)))
    commit = make_commit("a", f"Cart\n{co_authors}Reviewed-by: {BO}", lines=rng.randrange(10 ** rng.randint(0, 5)))
    days = sum_days_by_role(commit, make_pull(1, "a", reviews=reviews))
    assert 0 < days["Bo Ash", "reviewer"] < days["Ann Lee", "author"]


def test_reviews_fall_on_their_own_days_and_exclude_authors_and_bots():
    reviews = Review(BO, to_datetime(3)), Review(BO, to_datetime(4)), Review(CY), Review(ANN), Review("coderabbitai")
    rows = list_effort_rows(make_commit("a", f"Cart\nReviewed-by: {BOT}"), make_pull(1, "a", day=5, reviews=reviews))
    review_days = DEFAULT_MODEL.review_share * estimate_days(10)
    assert {(row.author, row.day.day): row.days for row in rows if row.role == "reviewer"} == pytest.approx(
        {("Bo Ash", 4): review_days / 2, ("Bo Ash", 5): review_days / 2, ("Cy Dunn", 7): review_days}
    )
    assert [(row.role, row.active_days, row.lines) for row in rows if row.active_days or row.lines] == [
        ("author", 1, 10)
    ]


def test_reviewers_of_a_squash_review_its_synced_branch():
    items = make_commit("a"), make_commit("b", day=1), make_commit("s", f"Cart (#1)\nReviewers: {BO}", day=2)
    days = sum_days_by_role(*items, make_pull(1, "ab"))
    assert days["Bo Ash", "reviewer"] == pytest.approx(DEFAULT_MODEL.review_share * 2 * estimate_days(10))


def test_trailers_in_a_bots_commit_and_reviews_of_it_earn_nothing():
    commit = make_commit("a", f"Bump\nCo-authored-by: {BO}", author=BOT)
    assert sum_days(commit, make_pull(1, "a", author=BOT, reviews=(Review(ANN),))) == 0


def test_co_authors_share_the_estimate_equally():
    days = sum_days_by_role(make_commit("a", f"Cart\nCo-authored-by: {BO}\nCo-authored-by: {ANN}", lines=400))
    half = estimate_days(400) / 2
    assert days == pytest.approx({("Ann Lee", "author"): half, ("Bo Ash", "co_author"): half})


@pytest.mark.parametrize("agent", AGENTS)
def test_coding_agent_is_no_person_and_its_work_counts_for_whoever_directed_it(agent):
    expected = sum_days_by_role(make_commit("a"))
    assert sum_days_by_role(make_commit("a", f"Cart\nCo-Authored-By: {agent}")) == expected
    assert sum_days_by_role(make_commit("a", f"Cart\nCo-authored-by: {ANN}", author=agent)) == expected
    assert sum_days_by_role(make_commit("a", author=agent), make_pull(1, "a", author=ANN)) == expected
    (row,) = list_effort_rows(make_commit("a", author=agent, is_bot=False))
    assert (row.is_bot, row.days, row.active_days, row.lines) == (True, 0, 0, 10)


def test_review_of_an_undirected_agents_work_counts():
    days = sum_days_by_role(make_commit("a", f"Cart\nReviewed-by: {BO}", author=AGENTS[0]))
    assert days == pytest.approx({("Bo Ash", "reviewer"): DEFAULT_MODEL.review_share * estimate_days(10)})


def test_people_named_like_agents_are_people():
    authors = "Claude Martin <claude@example.org>", "Devin <d@example.org>", "Ann Lee (aider) <ann@example.org>"
    rows = list_effort_rows(*(make_commit(f"c{index}", author=author) for index, author in enumerate(authors)))
    assert [(row.author, row.is_bot) for row in rows] == [
        ("Claude Martin", False),
        ("Devin", False),
        ("Ann Lee", False),
    ]


def test_mistyped_trailer_neither_merges_nor_renames_authors():
    trailer = "Reviewed-by: Ann Lee <bo@example.org>"
    commits = (make_commit(f"c{index}", f"Cart\n{trailer}", author=CY) for index in range(3))
    days = sum_days_by_role(make_commit("a"), make_commit("b", author=BO), *commits)
    assert days.keys() == {("Ann Lee", "author"), ("Bo Ash", "author"), ("Cy Dunn", "author"), ("Bo Ash", "reviewer")}


def test_squash_with_branch_work_weighs_as_its_branch_on_the_same_days():
    branch = [(ANN, 0, 300), (ANN, 0, 100), (BO, 1, 50), (ANN, 40, 7)]
    work = tuple(BranchCommit(author, to_datetime(day), lines) for author, day, lines in branch)
    squash = make_commit("s", f"Cart (#1)\nCo-authored-by: {BO}", day=50, lines=457, branch_work=work)
    commits = [
        make_commit(f"c{index}", "Fix #1", day, lines, author=author)
        for index, (author, day, lines) in enumerate(branch)
    ]

    def index_rows(*items):
        return {
            (row.day, row.author, row.role): (round(row.days, 9), row.active_days, row.lines)
            for row in list_effort_rows(*items)
        }

    assert index_rows(squash) == index_rows(*commits)


def test_bots_on_a_branch_earn_nothing_and_agents_work_for_the_author_of_the_squash():
    work = BranchCommit(AGENTS[0], to_datetime(0), 10), BranchCommit(BOT, to_datetime(1), 900)
    (row,) = list_effort_rows(make_commit("s", day=5, lines=100, branch_work=work))
    assert (row.day, row.author, row.days, row.lines) == (date(2024, 1, 1), "Ann Lee", estimate_days(100), 100)


def test_squash_is_divided_equally_among_the_days_of_an_api_branch_without_line_counts():
    commits = (make_commit(sha, day=day, files=None) for sha, day in zip("abc", (0, 0, 1), strict=True))
    rows = list_effort_rows(
        make_pull(1, "abc", merge_commit=expand_id("@s")), make_commit("s", day=9, lines=600), *commits
    )
    assert [(row.day.day, row.days, row.active_days, row.lines) for row in rows] == [
        (1, estimate_days(300), 1, 300),
        (2, estimate_days(300), 1, 300),
    ]


def generate_busy_history(rng):
    people = [ANN, BO, CY, AGENTS[0], BOT]
    for index in range(300):
        key, day = f"PAY-{rng.randint(1, 120)}", rng.randrange(20, 70)
        message = f"{key}: cart\nCo-authored-by: {rng.choice(people)}\nReviewed-by: {rng.choice(people)}"
        work = tuple(
            BranchCommit(rng.choice(people), to_datetime(day - rng.randrange(9)), rng.randrange(99))
            for _ in range(rng.choice([0, 0, 3]))
        )
        fields = {"author": rng.choice(people), "repo": rng.choice(["acme/shop", "acme/web"]), "branch_work": work}
        yield make_commit(f"c{index}", message, day, rng.randrange(10 ** rng.randint(1, 5)), **fields)
        if rng.random() < 0.05:
            yield make_worklog(key, rng.choice([1, 8, 400]), day, rng.choice(people), f"w{index}")


@pytest.mark.parametrize("seed", SEEDS)
def test_nobody_earns_more_days_than_the_month_has_and_effort_is_conserved(seed):
    items = list(generate_busy_history(random.Random(seed)))
    graph = build_graph(*items)
    rows = [row for unit in graph.units for row in unit.effort]
    days_by_month, active_days_by_date = Counter(), Counter()
    for row in rows:
        days_by_month[row.author, row.day.year, row.day.month] += row.days
        active_days_by_date[row.author, row.day] += row.active_days
    month_shares = [days / monthrange(year, month)[1] for (_, year, month), days in days_by_month.items()]
    assert max(month_shares) == pytest.approx(1)
    assert min(row.days for row in rows) >= 0
    assert days_by_month.total() == pytest.approx(graph.effort_days)
    assert {round(days, 9) for days in active_days_by_date.values()} == {0, 1}
    assert active_days_by_date.total() == pytest.approx(graph.person_day_count)
    assert sum(row.lines for row in rows) == sum(item.files[0].added for item in items if item.files)
    assert len(
        {(unit.id, row.day, row.repo, row.author, row.role) for unit in graph.units for row in unit.effort}
    ) == len(rows)
    assert build_graph(*random.Random(seed).sample(items, len(items))) == graph


def test_monthly_cap_scales_estimates_and_keeps_logged_time():
    commits = [make_commit(f"c{index}", day=31, lines=3000) for index in range(40)]
    days = sum_days_by_role(*commits, make_worklog("PAY-1", 72, day=32))
    assert days == pytest.approx({("Ann Lee", "worklog"): 9, ("Ann Lee", "author"): 29 - 9})  # February 2024.
