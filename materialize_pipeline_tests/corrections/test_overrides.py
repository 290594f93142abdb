"""Overrides, and the rules that do the same in bulk."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.corrections.categories import parse_mix
from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY
from materialize_pipeline.errors import InputError
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.records import make_commit, make_issue, make_pull_request, make_sha

SECURITY, DOCS = {"risk.security": 1}, {"maintenance.docs": 1}


def read_decided_mixes(project):
    query = "SELECT work_unit_id, subcategory_distribution FROM work_unit_investments WHERE status = 'overridden'"
    return dict(project.fetch_rows(query))


@pytest.mark.parametrize(
    ("arguments", "mix"),
    [
        ("Security", SECURITY),
        ("quality.bugfix=3 docs=1 debt=0", {"quality.bugfix": 0.75, "maintenance.docs": 0.25}),
        ("bugfix=70% docs=0.3", {"quality.bugfix": 0.7, "maintenance.docs": 0.3}),
        ("bugfix docs", {"quality.bugfix": 0.5, "maintenance.docs": 0.5}),
        ("maintenance", {"maintenance.docs": 0.75, "maintenance.debt": 0.25}),
        ("risk", dict.fromkeys(["risk.security", "risk.vulnerability", "risk.compliance"], 1 / 3)),
    ],
)
def test_weights_are_relative_and_a_bare_theme_keeps_its_split(arguments, mix):
    previous_mix = {"quality.bugfix": 0.6, "maintenance.docs": 0.3, "maintenance.debt": 0.1}
    assert parse_mix(arguments.split(), DEFAULT_TAXONOMY, previous_mix) == pytest.approx(mix)


@pytest.mark.parametrize(
    "arguments", ["nope", "docs=", "docs=-1", "docs=nan", "docs=inf", "docs=0", "docs=0.7 debt", "=1"]
)
def test_a_bad_mix_is_refused(arguments):
    with pytest.raises(InputError):
        parse_mix(arguments.split(), DEFAULT_TAXONOMY, {})


CATEGORY_NAMES = st.sampled_from([*DEFAULT_TAXONOMY.themes, *DEFAULT_TAXONOMY.subcategories])


@given(st.lists(st.tuples(CATEGORY_NAMES, st.floats(1e-6, 1e9)), min_size=1))
def test_any_mix_sums_to_one_over_subcategories(weights):
    mix = parse_mix([f"{name}={weight}" for name, weight in weights], DEFAULT_TAXONOMY, DOCS)
    assert math.fsum(mix.values()) == pytest.approx(1) and mix.keys() <= set(DEFAULT_TAXONOMY.subcategories)


def test_an_override_reaches_membership_and_survives_commits_regrouping_force_and_a_new_model(project, llm):
    first, second = make_commit("fix: crash"), make_commit("fix: crash again")
    project.run(
        project.write(first, make_pull_request(7, "Fix the crash", [first]), make_issue("PAY-9", "Open")), model="one"
    )
    request_count = project.fetch_scalar("SELECT sum(requests) FROM llm_usage")
    assert "acme/shop#7 is overridden: risk.security 100%" in invoke_cli("override", "#7", "security").stdout
    query = "SELECT category, count() FROM work_unit_membership WHERE is_dominant GROUP BY category"
    assert dict(project.fetch_rows(query)) == {"risk": 2, "risk.security": 2}

    extended_pull_request = make_pull_request(7, "Fix the crash", [first, second], closes=["PAY-1"])
    project.run(
        project.write(second, extended_pull_request, make_issue("PAY-1", "It crashes")), model="two", force=True
    )
    assert read_decided_mixes(project) == {"PAY-1": SECURITY}
    assert dict(project.fetch_rows(query)) == {"risk": 4, "risk.security": 4}
    assert project.fetch_scalar("SELECT sum(requests) FROM llm_usage") == request_count == 1

    assert "Cleared. PAY-1 is" in invoke_cli("override", make_sha("fix: crash again"), "--clear").stdout
    assert read_decided_mixes(project) == {} and "risk.security" not in dict(project.fetch_rows(query))
    assert "no override" in invoke_cli("override", "PAY-1", "--clear").stdout
    for arguments, message in {
        ("PAY-9", "docs"): "in no unit",
        ("PAY-1",): "either",
        ("PAY-1", "x"): "not a cat",
    }.items():
        with pytest.raises(InputError, match=message):
            invoke_cli("override", *arguments)


@pytest.mark.slow
def test_the_latest_override_wins_a_merge_outlives_its_ticket_and_clears_with_the_rest(project):
    project.configure('[[rules]]\ntitle = "."\ncategory = "debt"')
    first_commit, second_commit = make_commit("one"), make_commit("two")
    pull_requests = (
        make_pull_request(1, "One", [first_commit], closes=["PAY-1"]),
        make_pull_request(2, "Two", [second_commit], "2026-03-04"),
    )
    project.run(project.write(make_issue("PAY-1", "Ticket"), first_commit, second_commit, *pull_requests))
    invoke_cli("override", "#2", "docs")
    invoke_cli("override", "PAY-1", "security")
    link = {"kind": "link", "from": "acme/shop#1", "to": "acme/shop#2"}
    project.run(project.write(link, {"kind": "delete", "id": "PAY-1"}))
    assert read_decided_mixes(project) == {"acme/shop#1": SECURITY}
    assert "decided by the rule: title ." in invoke_cli("override", "#1", "--clear").stdout
    assert read_decided_mixes(project) == {"acme/shop#1": {"maintenance.debt": 1}}


RULES = """
rules = [
    { label = "SECURITY", type = "bug", category = "vulnerability" },
    { label = "security", category = "risk.security" },
    { type = "incident", category = "incident_response" },
    { epic = "pay-1", category = "compliance" },
    { path = "**/docs/", category = "docs" },
    { title = '^bump\\b', category = "upgrade" },
]
"""


def test_the_first_rule_that_a_unit_meets_decides_it_with_no_llm_call(project, llm):
    def make_resolved_issue(number, **fields):
        return make_issue(f"PAY-{number}", f"Work {number}", closed_at="2026-03-01T09:00:00Z", **fields)

    project.configure(RULES)
    matching_records = [
        *(
            make_resolved_issue(2, labels=["Security"], type="Bug"),
            make_resolved_issue(3, labels=["security"]),
            make_resolved_issue(4, type="Incident"),
        ),
        *(
            make_issue("PAY-1", "Audit"),
            make_issue("PAY-5", "Story", parent="PAY-1"),
            make_resolved_issue(6, parent="PAY-5"),
        ),
        *(make_commit("Explain it", path="docs/guide.md"), make_commit("Bump lodash")),
    ]
    assert project.run(project.write(*matching_records), model="m").spent.requests == 0
    minor, code = make_commit("Bump the timeout", path="docs/a.md"), make_commit("Add coupons")
    assert project.run(
        project.write(minor, code, make_pull_request(7, "Coupons", [minor, code])), model="m"
    ).spent.requests
    assert {unit: [*mix] for unit, mix in read_decided_mixes(project).items()} == {
        "PAY-2": ["risk.vulnerability"],
        "PAY-3": ["risk.security"],
        "PAY-4": ["operational.incident_response"],
        "PAY-6": ["risk.compliance"],
        f"acme/shop@{make_sha('Explain it')}": ["maintenance.docs"],
        f"acme/shop@{make_sha('Bump lodash')}": ["maintenance.upgrade"],
    }

    for rule, message in {'category = "docs"': "no condition", 'title = "("\ncategory = "docs"': "regular"}.items():
        project.configure(f"[[rules]]\n{rule}")
        with pytest.raises(InputError, match=message):
            project.run()
    assert len(read_decided_mixes(project)) == 6
    project.configure("")
    project.run(model="m")
    assert read_decided_mixes(project) == {}
