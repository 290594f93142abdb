"""Allocation of days and lines to units, people and bots."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from materialize_pipeline.domain.items import FileChange
from materialize_pipeline.errors import InputError
from materialize_pipeline_tests.support.graph import (
    ANN,
    BOT,
    build_graph,
    expand_id,
    list_effort_rows,
    make_commit,
    make_pull,
    sum_effort,
)


def list_display_names(*authors, **options):
    commits = (make_commit(f"c{index}", author=author) for index, author in enumerate(authors))
    return [row.author for row in list_effort_rows(*commits, **options)]


def test_day_is_split_equally_among_units_regardless_of_commit_count():
    items = make_pull(1, "abc"), make_commit("a"), make_commit("b"), make_commit("c", day=1), make_commit("d")
    assert sum_effort(*items) == {"#1": (1.5, 30), "@d": (0.5, 10)}


def test_unit_share_of_a_day_is_split_among_its_repositories():
    rows = list_effort_rows(
        make_commit("a", "Fix #1"), make_commit("b", "Fix acme/shop#1", repo="acme/web"), make_commit("c")
    )
    assert sorted((row.repo, row.active_days) for row in rows) == [
        ("acme/shop", 0.25),
        ("acme/shop", 0.5),
        ("acme/web", 0.25),
    ]


def test_day_is_the_local_date_of_the_author():
    late_evening = datetime(2024, 3, 1, 23, 30, tzinfo=timezone(timedelta(hours=-8)))
    assert [row.day for row in list_effort_rows(make_commit("a", created_at=late_evening))] == [date(2024, 3, 1)]


def test_out_of_range_dates_are_clamped():
    rows = list_effort_rows(
        *(make_commit(str(year), created_at=datetime(year, 1, 1, tzinfo=UTC)) for year in (1, 9999))
    )
    assert [row.day for row in rows] == [date(1970, 1, 1), date(2099, 12, 31)]


def test_merged_pull_request_without_synced_commits_counts_on_its_merge_date():
    (row,) = list_effort_rows(make_pull(1, "a", author="ann", files=(FileChange("a.py", 3, 1),)))
    assert (row.day, row.author, row.active_days, row.lines) == (date(2024, 1, 2), "ann", 1, 4)
    assert sum_effort(make_pull(1, "a", author="ann"), make_commit("s", "Cart (#1)")) == {"#1": (1, 10)}
    assert sum_effort(make_pull(1)) == {"#1": (0, 0)}


@pytest.mark.parametrize("pull_fields", [{"merge_commit": expand_id("@s")}, {}])
def test_squash_and_its_branch_count_once(pull_fields):
    items = (
        make_pull(1, "ab", **pull_fields),
        make_commit("a"),
        make_commit("b", day=1),
        make_commit("s", "Cart (#1)", day=2, lines=15),
    )
    assert sum_effort(*items) == {"#1": (2, 20)}


def test_squash_supplies_the_lines_if_its_branch_is_incomplete_or_has_no_line_counts():
    pull_and_squash = make_pull(1, "ab", merge_commit=expand_id("@s")), make_commit("s", day=2, lines=15)
    assert sum_effort(*pull_and_squash, make_commit("a")) == {"#1": (1, 15)}
    effort = sum_effort(*pull_and_squash, make_commit("a", files=None), make_commit("b", day=1, files=None))
    assert effort == {"#1": (2, 15)}


def test_rebased_commits_and_their_originals_count_once():
    branch_commits = make_commit("a", "Cart"), make_commit("b", "Tax", day=1)
    rebased_commits = make_commit("x", "Cart"), make_commit("y", "Tax", day=1)
    effort = sum_effort(make_pull(1, "ab", merge_commit=expand_id("@y")), *branch_commits, *rebased_commits)
    assert effort == {"#1": (2, 20)}


def test_fast_forwards_and_follow_ups_are_not_squashes():
    branch_commits = make_commit("a"), make_commit("b", day=1)
    assert sum_effort(make_pull(1, "ab", merge_commit=expand_id("@b")), *branch_commits) == {"#1": (2, 20)}
    effort = sum_effort(
        make_pull(1, "ab", merge_commit=expand_id("@m")), *branch_commits, make_commit("c", "Oops (#1)", day=2)
    )
    assert effort == {"#1": (3, 30)}


@pytest.mark.parametrize(
    ("path", "lines"),
    [
        ("web/pnpm-lock.yaml", 0),
        ("Cargo.lock", 0),
        ("vendor/lib/a.go", 0),
        ("static/jquery-1.7.2.js", 0),
        ("api/shop_pb2.py", 0),
        ("docs/manual.pdf", 0),
        ("src/main/java/org/orm/vendor/Adapter.java", 4),
        ("src/load_gen.c", 4),
        ("src/lock.py", 4),
    ],
)
def test_lock_vendored_and_generated_files_count_no_lines(path, lines):
    assert sum_effort(make_commit("a", files=(FileChange(path, 3, 1),))) == {"@a": (1, lines)}


def test_settings_and_the_generated_flag_exclude_further_files():
    files = FileChange("db/schema.sql", 1), FileChange("vendor/ours.go", 20), FileChange("x.py", 300, generated=True)
    assert sum_effort(make_commit("a", files=files), generated_paths=("db/", "!vendor/ours.go")) == {"@a": (1, 20)}
    with pytest.raises(InputError, match="generated_paths"):
        sum_effort(make_commit("a", files=files), generated_paths=("db\\",))


@pytest.mark.parametrize(
    "authors",
    [
        [ANN, "ann <ANN@example.org>"],
        [ANN, "Ann  Lée <ann@home.example>"],
        ["Ann Lee <1+annl@users.noreply.github.com>", "AnnL", ANN],
        [ANN, "ann@example.org"],
    ],
)
def test_one_person_with_several_aliases_earns_one_day(authors):
    graph = build_graph(*(make_commit(f"c{index}", author=author) for index, author in enumerate(authors)))
    assert (graph.person_day_count, len(set(list_display_names(*authors)))) == (1, 1)
    assert graph.people["ann@example.org"].startswith("Ann L")


@pytest.mark.parametrize(
    "authors",
    [
        ["alex <a@one.example>", "alex <b@two.example>"],
        ["Ann Lee <root@localhost>", "Bo Ash <root@localhost>"],
        ["Ann Lee <>", "Bo Ash <>"],
        ["Your Name <a@one.example>", "Your Name <b@two.example>"],
        [ANN, "Dependabot Standalone <ann@example.org>"],
    ],
)
def test_shared_first_name_or_placeholder_does_not_merge_people(authors):
    assert len(set(list_display_names(*authors))) == 2


def test_settings_merge_aliases_and_separate_namesakes():
    assert (
        list_display_names(
            ANN, "al <al@home.example>", "annl", people={"Ann L.": ("Ann Lee", "al@home.example", "annl")}
        )
        == ["Ann L."] * 3
    )
    namesakes = {"Ann (shop)": ("ann@example.org",), "Ann (web)": ("lee@example.org",)}
    assert list_display_names(ANN, "Ann Lee <lee@example.org>", people=namesakes) == ["Ann (shop)", "Ann (web)"]


@pytest.mark.parametrize(
    ("author", "is_bot"),
    [
        (BOT, True),
        ("Renovate Bot <bot@renovateapp.com>", True),
        ("Spring Buildmaster <buildmaster@example.org>", True),
        ("Spring Builds <spring-builds@users.noreply.github.com>", True),
        ("GitHub Action <action@github.com>", True),
        ("app/renovate", True),
        ("Jenkins <ci@example.org>", True),
        ("Lee Jenkins <lee@example.org>", False),
        ("Lowell Abbott <abbot@example.org>", False),
        ("Yann Le Bot <yann@example.org>", False),
        ("Botond Kis <botond@example.org>", False),
    ],
)
def test_bots_earn_lines_and_no_days(author, is_bot):
    (row,) = list_effort_rows(make_commit("a", author=author))
    assert (row.is_bot, row.active_days, row.lines) == (is_bot, 0 if is_bot else 1, 10)


def test_bot_precedence_is_settings_then_source_then_name():
    assert list_effort_rows(make_commit("a", is_bot=False), bots=("*@example.org",))[0].is_bot
    assert list_effort_rows(make_commit("a", is_bot=True))[0].is_bot
    assert not list_effort_rows(make_commit("a", author="Jan Bot <jan@example.org>"), people={"Jan Bot": ()})[0].is_bot
