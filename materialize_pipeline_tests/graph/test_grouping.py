"""Which items share a unit, and which one provides the unit's id."""

from materialize_pipeline.domain.items import Item
from materialize_pipeline.domain.units import Link, Member
from materialize_pipeline_tests.support.graph import (
    build_graph,
    expand_id,
    format_units,
    make_commit,
    make_deletion,
    make_issue,
    make_link,
    make_pull,
    to_datetime,
)


def make_recent_squashes(day):
    return [make_commit(f"s{index}", f"Change (#{20_000 + index})", day=day - 1) for index in range(5)]


def find_unit(short_id, *items):
    return next(unit for unit in format_units(*items) if short_id in unit.split())


def test_issue_pull_request_and_commits_form_one_unit():
    items = (
        make_issue("PAY-1", closed_day=9),
        make_pull(7, "ab", day=1, title="PAY-1: cart"),
        make_commit("b", day=2),
        make_commit("a", day=1),
    )
    (unit,) = build_graph(*items).units
    assert format_units(*items) == {"PAY-1 #7 @a @b"}
    assert (unit.id, unit.from_ts, unit.to_ts) == ("PAY-1", to_datetime(0), to_datetime(9))
    assert {Link("acme/shop#7", "names", "PAY-1"), Link("acme/shop#7", "contains", "acme/shop@a")} < set(unit.links)


def test_only_completed_work_forms_a_unit():
    unfinished = (
        make_issue("PAY-1"),
        make_pull(7, merged=False, closes=("PAY-1",)),
        make_issue("PAY-4", closed_day=1, done=False),
    )
    units = format_units(*unfinished, make_issue("PAY-2", closed_day=1), make_pull(8), make_commit("a"))
    assert units == {"PAY-2", "#8", "@a"}


def test_placeholders_get_their_kind_and_repository_from_the_reference():
    (unit,) = build_graph(
        make_commit("a", "Draft\n\nCloses #7"), make_commit("b", "Repair (#7)\n\nFixes #3", day=1)
    ).units
    assert [(member.kind, member.repo) for member in unit.members[:2]] == [("issue", "acme/shop"), ("pr", "acme/shop")]


def test_later_commit_does_not_change_the_unit_id():
    assert format_units(make_commit("a", "Fix #9"), make_commit("b", "Fix #5 and #9", day=1)) == {"#9 #5 @a @b"}


def test_numbers_are_scoped_by_repository_and_tracker_keys_are_global():
    other_repo = {"repo": "acme/web", "day": 1}
    assert len(format_units(make_commit("a", "Fix #1"), make_commit("b", "Fix #1", **other_repo))) == 2
    units = format_units(make_issue("PAY-1"), make_commit("a", "PAY-1"), make_commit("b", "PAY-1", **other_repo))
    assert units == {"PAY-1 @a acme/web@b"}


def test_parents_become_ancestors_and_create_no_link():
    items = (
        make_issue("PAY-1", parent="PAY-2"),
        make_issue("PAY-2", parent="PAY-1"),
        make_issue("PAY-3", closed_day=1, parent="PAY-1"),
    )
    units = build_graph(*items, make_issue("PAY-4", closed_day=1, parent="PAY-1")).units
    assert [(unit.id, unit.ancestors) for unit in units] == [(key, ("PAY-1", "PAY-2")) for key in ("PAY-3", "PAY-4")]


def test_commit_belongs_to_its_innermost_pull_request():
    assert format_units(make_pull(1, "a"), make_pull(2, "ab"), make_commit("a"), make_commit("b")) == {"#1 @a", "#2 @b"}


def test_squashes_on_a_feature_branch_keep_their_own_pull_requests():
    items = make_pull(9, "abc"), make_commit("a", "Cart (#7)"), make_commit("b", "Tax (#8)"), make_commit("c")
    assert format_units(*items) == {"#7 @a", "#8 @b", "#9 @c"}


def test_identical_suffixes_on_a_branch_are_not_squashes():
    units = format_units(make_pull(9, "ab"), make_commit("a", "Cart (#7)"), make_commit("b", "Test it (#7)"))
    assert units == {"#9 @a @b"}


def test_suffix_that_names_an_issue_links_it_and_keeps_the_commit_in_its_pull_request():
    assert format_units(make_issue("#7"), make_pull(9, "a"), make_commit("a", "Cart (#7)")) == {"#7 #9 @a"}


def test_release_pull_request_owns_no_commits():
    items = (
        make_pull(1, "a"),
        make_pull(2, "abc", branch="develop"),
        make_commit("a"),
        make_commit("b"),
        make_commit("c"),
    )
    assert format_units(*items) == {"#1 @a", "#2", "@b", "@c"}


def test_trunk_commits_copied_by_a_rebase_join_their_originals():
    items = (
        make_pull(1, "a"),
        make_commit("a", "Cart"),
        make_pull(2, "bc"),
        make_commit("b", "Cart"),
        make_commit("c", day=1),
    )
    assert format_units(*items) == {"#1 @a @b", "#2 @c"}


def test_backport_owns_its_copied_commits():
    units = format_units(
        make_pull(1, "a"), make_commit("a", "Cart"), make_pull(2, "b", day=1), make_commit("b", "Cart")
    )
    assert units == {"#1 @a", "#2 @b"}


def test_numbers_from_a_merged_fork_create_no_links():
    history = make_commit("a", "Types (#322)"), make_commit("b", "Fix #300"), *make_recent_squashes(day=1800)
    fork = make_commit("c", "Minify (#322)\n\nFixes #300", day=1800), make_commit("d", "Bundle (#323)", day=1800)
    assert {"#322 @a", "#300 @b", "@c", "@d"} < format_units(*history, *fork)


def test_reference_outside_the_target_lifetime_is_ignored():
    assert format_units(make_pull(7), make_commit("a", "Cart (#7)", day=90)) == {"#7", "@a"}
    assert format_units(make_issue("#7", closed_day=1), make_commit("a", "Fix #7", day=800)) == {"#7", "@a"}
    assert format_units(make_issue("#7", day=800), make_commit("a", "Fix #7")) == {"@a"}
    assert (
        find_unit("@a", make_issue("#7"), *make_recent_squashes(day=1800), make_commit("a", "Cart (#7)", day=1800))
        == "@a"
    )


def test_old_issue_can_be_closed_years_later():
    assert format_units(make_issue("#7"), make_commit("a", "Fix #7", day=2000)) == {"#7 @a"}
    assert format_units(make_commit("a", "Fix #7"), make_commit("b", "Fix #7", day=900)) == {"#7 @a @b"}


def test_mistyped_number_does_not_link_an_issue_closed_years_earlier():
    recent_commits = [make_commit(f"r{index}", f"Fix #{14_440 + index}", day=1500) for index in range(3)]
    assert (
        find_unit("@b", make_commit("a", "Fix #1446"), *recent_commits, make_commit("b", "Fix #1446", day=1501)) == "@b"
    )


def test_unmerged_pull_request_joins_one_unit_and_never_merges_two():
    commits = make_commit("a", "Fix #1"), make_commit("b", "Fix #2")
    assert format_units(*commits, make_pull(7, merged=False, body="Fixes #1, #2")) == {"#1 #7 @a", "#2 @b"}


def test_unmerged_pull_request_owns_its_commits():
    items = make_issue("PAY-1"), make_pull(7, "ab", merged=False, closes=("PAY-1",)), make_commit("a"), make_commit("b")
    assert format_units(*items) == {"PAY-1 #7 @a @b"}


def test_pull_request_against_the_wrong_base_owns_no_commits():
    items = make_pull(1, "a"), make_pull(7, "abc", merged=False), make_commit("a"), make_commit("b"), make_commit("c")
    assert format_units(*items) == {"#1 @a", "@b", "@c"}


def test_pull_request_landed_by_a_commit_counts_as_merged():
    closed_pull = make_pull(7, done=False, body="Fixes #1, #2")
    assert format_units(closed_pull, make_commit("a", "Cart\n\nCloses #7 from ann/cart")) == {"#1 #2 #7 @a"}


def test_user_link_bypasses_date_and_project_checks():
    units = format_units(make_pull(7), make_commit("a", day=900), make_link("#7", "@a"), make_link("KIP-1", "#7"))
    assert units == {"KIP-1 #7 @a"}


def test_deleted_item_is_neither_member_nor_ancestor():
    items = (
        make_commit("a", "Cart (#7)\n\nFixes #1"),
        make_commit("b"),
        make_issue("PAY-2", closed_day=1, parent="PAY-1"),
    )
    deletions = (
        make_deletion("#7"),
        make_deletion("#1"),
        make_deletion("@b"),
        make_deletion("PAY-1"),
        make_link("#1", "@a"),
    )
    assert format_units(*items, *deletions) == {"@a", "PAY-2"}
    assert [unit.ancestors for unit in build_graph(*items, *deletions).units] == [(), ()]


def test_abbreviated_sha_resolves_unless_ambiguous():
    pull = Item(id=expand_id("#7"), kind="pr", done=True, commits=(expand_id("@ABCD123"), expand_id("@ffff")))
    items = make_commit("abcd1234"), make_commit("ffff1"), make_commit("ffff2")
    assert format_units(pull, *items) == {"#7 @abcd1234", "@ffff1", "@ffff2"}


def test_oversized_component_is_split_at_its_weakest_links():
    items = (
        make_issue("PAY-1"),
        make_pull(1, "ab", title="PAY-1"),
        make_pull(2, "cd", branch="pay-1", day=-1),
        *map(make_commit, "abcd"),
    )
    assert format_units(*items, max_unit_items=4) == {"PAY-1 #1 @a @b", "#2 @c @d"}


def test_split_cuts_hub_links_first_and_keeps_the_hub():
    commits = [make_commit(sha, f"Fix #1, #{10 + index // 2}", day=index) for index, sha in enumerate("abcd")]
    assert format_units(make_issue("#1"), *commits, max_unit_items=3) == {"#1", "#10 @a @b", "#11 @c @d"}


def test_opaque_id_becomes_an_issue_placeholder_without_a_repository():
    (unit,) = build_graph(make_pull(7, closes=("crash#login!",))).units
    assert unit.members[0] == Member("crash#login!", "issue", "")
