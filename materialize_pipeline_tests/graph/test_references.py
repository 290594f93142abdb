"""Which references in an item's text create links."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.graph.node import build_node
from materialize_pipeline.settings import GraphSettings
from materialize_pipeline_tests.support.graph import BOT, build_graph, format_units, make_commit, make_issue, make_pull


def find_linked_ids(message, **fields):
    (unit,) = format_units(make_commit("a", message, **fields), tracker_projects=("pay", "W2"))
    return set(unit.split()) - {"@a"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Repair\n\nFixes #12", "#12"),
        ("fix: crash (close #12)", "#12"),
        ("Repair\n\nCloses gh-12", "#12"),
        ("Repair\n\n**Resolves:** #12.", "#12"),
        ("Fixed issue #12", "#12"),
        ("Repair\n\nCloses #1, #2 and #3, see #4", "#1 #2 #3"),
        ("Repair\n\nFixes Other/Lib#12", "other/lib#12"),
        ("Repair\n\nFixes https://github.com/acme/shop/issues/12#issuecomment-1", "#12"),
        ("Repair\n\nFixes [#12](https://github.com/acme/shop/issues/12), #13", "#12 #13"),
        ("Repair\n\nCloses https://gitlab.com/group/sub/app/-/issues/12", "group/sub/app#12"),
        ("Repair\n\nFixes https://acme.atlassian.net/browse/PAY-12", "PAY-12"),
        ("Repair\n\nJira: PAY-12", "PAY-12"),
        ("Repair (#7)", "#7"),
        ("Repair (#7) (#9)", "#9"),
        ("Repair (fixes #12) (#13)", "#12 #13"),
        ("Repair (pull request #7)", "#7"),
        ("Merged in topic (pull request #7)", "#7"),
        ("Merged PR 7: Repair", "#7"),
        ("Pull request #7: Repair", "#7"),
        ("Repair\n\nSee merge request acme/shop!7", "!7"),
        ("Repair\n\nSee merge request old-group/shop!7", "!7"),
        ("Repair\n\nSee merge request acme/imported!7", "acme/imported!7"),
        ("Repair\n\nCloses #7 from ann/PAY-12-repair", "#7 PAY-12"),
        ("PAY-12: repair", "PAY-12"),
        ("[pay-12] repair", "PAY-12"),
        ("fix(PAY-12): repair", "PAY-12"),
        ("Repair the cart for W2-30", "W2-30"),
        ("PAY-1, PAY-2: repair", "PAY-1 PAY-2"),
        ("UTF-8 in receipts, PAY-12", "PAY-12"),
        ("PAY-12: remove the file that PAY-9 added", "PAY-12"),
    ],
)
def test_each_reference_syntax_creates_a_link(message, expected):
    assert find_linked_ids(message) == set(expected.split())


@pytest.mark.parametrize(
    "message",
    [
        "Polish\n\nSee gh-12",
        "Speed up the cart, #12",
        "Polish\n\nRelates to PAY-12",
        "Polish, see PAY-12",
        "Repair a leak introduced in PAY-12",
        "Polish\n\nThis does not fix #12",
        "Polish\n\nIssue: #12",
        "Add prefixes #12",
        "Fix #12abc34 as the border colour",
        "Upgrade to pay-1.2",
        "Handle REPAY-12",
        "Polish\n\n<!-- For example:\nFixes #123 -->",
        "Polish\n\n```\nFixes #12\n```",
        "Polish\n\n> Fixes #12",
        'Revert "Repair (#7)"',
        "Repair (#1\u0661)",
    ],
)
def test_mentions_and_quotations_create_no_link(message):
    assert find_linked_ids(message) == set()


def test_bot_subject_is_parsed_and_bot_body_is_ignored():
    body = "Fixes #12\nCloses other/lib#3\nFixes PAY-1\nSee merge request other/lib!4"
    assert find_linked_ids(f"Bump pay-2 (#7)\n\n{body}", author=BOT) == {"#7"}
    assert find_linked_ids(f"Bump lib\n\n{body}", author=BOT) == set()


def test_body_of_a_pull_request_from_a_bot_branch_is_ignored():
    assert format_units(make_pull(7, body="Fixes #12", branch="dependabot/pip/lib-2")) == {"#7"}


def test_closes_field_applies_to_bots_and_unknown_projects():
    assert format_units(make_pull(7, author=BOT, closes=("KIP-5",))) == {"KIP-5 #7"}


def test_branch_key_links_unless_the_title_has_a_leading_key():
    synced_issue = make_issue("PAY-1")
    assert format_units(synced_issue, make_pull(7, branch="ann/fix_pay-12-cart")) == {"PAY-12 #7"}
    assert format_units(synced_issue, make_pull(7, branch="pay-12-cart", title="PAY-13: tax")) == {"PAY-13 #7"}


def test_issue_text_creates_no_link():
    assert format_units(make_issue("#1", closed_day=1, body="Fixes #2"), make_issue("#2", closed_day=1)) == {"#1", "#2"}


def find_issue_unit_ids(subjects, other_commit_count=0, **options):
    commits = [
        make_commit(f"c{index}", subject) for index, subject in enumerate([*subjects, *["Polish"] * other_commit_count])
    ]
    return {unit.id for unit in build_graph(*commits, **options).units if unit.members[0].kind == "issue"}


def test_project_is_inferred_above_the_usage_thresholds():
    assert find_issue_unit_ids(["PAY-1: a"]) == set()
    assert find_issue_unit_ids(["PAY-1: a", "PAY-1: b", "PAY-2: c", "pay-3 d"]) == {"PAY-1", "PAY-2", "PAY-3"}
    assert find_issue_unit_ids(["PAY-1: a", "PAY-2: b", "PAY-3: c"], other_commit_count=100) == set()
    assert len(find_issue_unit_ids([f"[bs-{index}] a" for index in range(1, 21)], other_commit_count=1000)) == 20


@pytest.mark.parametrize("prefix", ["UTF", "SHA", "CVE-2021", "KIP"])
def test_standards_and_proposals_are_never_inferred_as_projects(prefix):
    assert find_issue_unit_ids([f"{prefix}-{index}: support it" for index in range(1, 30)]) == set()


def test_configured_project_overrides_the_excluded_prefixes():
    assert find_issue_unit_ids(["KIP-500: quorum"], tracker_projects=("KIP",)) == {"KIP-500"}


FRAGMENTS = [
    "Fixes ",
    "Merged PR ",
    "See merge request ",
    "(#",
    "#",
    "!",
    "@",
    ")",
    "PAY-",
    "a/b",
    "1",
    "_",
    "\n",
    " <",
]
fuzzed_texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2)).map("".join)


@given(fuzzed_texts, fuzzed_texts)
def test_any_message_and_author_leave_the_commit_in_one_unit(message, author):
    assert (
        build_graph(make_commit("a", message, author=author), tracker_projects=("PAY",)).units[0].members[-1].kind
        == "commit"
    )


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "fragment", ["a", "a-", "a/", "fix ", "fix a/", "<!--#", "(#1", "fix https://", "\n>#", "1.", "_"]
)
def test_megabytes_of_repeated_text_are_parsed_to_the_end(fragment):
    text = fragment * (1_000_000 // len(fragment))
    node = build_node(make_pull(7, title=text, body=f"{text}-->\nFixes #2", branch=text, author=text), GraphSettings())
    assert [reference.target_id for reference in node.references] == ["acme/shop#2"]
