"""The local categorizer's answers."""

from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.domain.answers import Answer, EvidenceTag
from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY
from materialize_pipeline_tests.support.local_categorizer import DEFAULT_CATEGORIZER, categorize_lines, make_evidence


def predict_category(*lines):
    mix = categorize_lines(*lines).mix
    return max(mix, key=mix.get)


@pytest.mark.parametrize(
    ("title", "category"),
    [
        ("Add CSV export to the invoices page", "feature_delivery.roadmap"),
        ("Add bulk refunds, requested by Acme", "feature_delivery.customer"),
        ("Add a Terraform module for queues", "feature_delivery.enablement"),
        ("Fix the crash when the cart is empty", "quality.bugfix"),
        ("Add unit tests for the tax rules", "quality.testing"),
        ("perf: read prices in one query", "quality.reliability"),
        ("Rename OrderHelper to OrderMapper", "maintenance.refactor"),
        ("Bump lodash to 4.17.21", "maintenance.upgrade"),
        ("Remove unused flags", "maintenance.debt"),
        ("Document the webhook retries", "maintenance.docs"),
        ("Release 2.4.0", "maintenance.tooling"),
        ("release: plugin-legacy@5.0.0", "maintenance.tooling"),
        ("Restore payments after the outage", "operational.incident_response"),
        ("Tune noisy alerts for disk space", "operational.on_call"),
        ("Set up PagerDuty alerts for disk space", "operational.on_call"),
        ("Customer escalation: missing invoices", "operational.support"),
        ("Rotate API keys", "risk.security"),
        ("Upgrade libxml for CVE-2024-25062", "risk.vulnerability"),
        ("Erase accounts within 30 days (GDPR)", "risk.compliance"),
        ("修复登录问题", "quality.bugfix"),
        ("Adiciona filtro por data", "feature_delivery.roadmap"),
        ("fix(deps): update dependency react to v19", "maintenance.upgrade"),
        ("docs: explain XSS in templates", "maintenance.docs"),
        ("Fix the security group form", "quality.bugfix"),
        ('Revert "feat: add dark mode"', "quality.bugfix"),
    ],
)
def test_title_gets_the_expected_subcategory(title, category):
    assert predict_category(title) == category


@pytest.mark.parametrize(
    "title", ["wip", "update", "WIP: more stuff", "PAY-12", "Address review", "qzxv jjkw", "…", ""]
)
def test_uninformative_title_is_unclear(title):
    assert categorize_lines(title) == categorize_lines(title, ("paths", "src/cart.py, notes.txt")) == Answer({})


def test_uninformative_title_falls_back_to_body_or_paths():
    assert categorize_lines("update", ("paths", "README.md, docs/api.rst")) == Answer({"maintenance.docs": 1}, (1,))
    assert (
        predict_category("wip", ("text", "Fixes the crash when the cart is empty and the user logs in"))
        == "quality.bugfix"
    )


@pytest.mark.parametrize("title", ["feat: update", "PAY-123"])
def test_title_keywords_are_not_matched_in_a_fallback_body(title):
    body = ("text", "Adds the wishlist page with sharing. No GDPR impact, and checked for XSS.")
    assert predict_category(title, body) == "feature_delivery.roadmap"


def test_type_prefix_overrides_the_model():
    assert categorize_lines("fix(cart): add a new export feature", ("paths", "README.md")) == Answer(
        {"quality.bugfix": 1}, (0,)
    )
    assert all(name.startswith("maintenance.") for name in categorize_lines("chore: add a new export feature").mix)


def test_paths_change_the_prediction():
    assert predict_category("Add a case for empty carts", ("paths", "tests/test_cart.py")) == "quality.testing"
    assert predict_category("Add a section on empty carts", ("paths", "docs/cart.md")) == "maintenance.docs"


@pytest.mark.parametrize(
    ("line", "category"),
    [
        (("type", "Bug"), "quality.bugfix"),
        (("labels", "frontend, kind/bug"), "quality.bugfix"),
        (("labels", "Type: Tech Debt"), "maintenance.debt"),
        (("labels", "bug, 🔒 security"), "risk.security"),
        (("type", "Incident"), "operational.incident_response"),
        (("parent", "SOC 2 readiness"), "risk.compliance"),
        (("text", "See GHSA-35jh-r3h4-6jhm."), "risk.vulnerability"),
        (("bot", "renovate[bot]"), "maintenance.upgrade"),
    ],
)
def test_explicit_signal_outweighs_the_model_and_is_cited(line, category):
    lines = ("issue", "Add totals to the basket"), line
    assert predict_category(*lines) == category
    assert categorize_lines(*lines).cited[0] == 1


def test_partial_label_match_is_ignored():
    title = ("issue", "Add totals to the basket")
    assert categorize_lines(title, ("labels", "browser support, not a bug, needs tests")) == categorize_lines(title)


def test_issue_title_is_matched_as_a_symptom_or_a_feature_request():
    assert predict_category(("issue", "Users cannot log in with SSO")) == "quality.bugfix"
    assert predict_category(("issue", "As a shopper I want to save my basket")) == "feature_delivery.roadmap"
    assert predict_category(("issue", "Login takes too long")) == "quality.reliability"
    assert predict_category(("issue", "Search is slow for large catalogs")) == "quality.reliability"


def test_pull_request_outweighs_its_follow_up_commits():
    commits = "Fix typo", "Add tests", "Fix lint errors", "Rename a variable", "Add the export button"
    answer = categorize_lines(
        ("pr", "Add CSV export of invoices"), *commits, ("paths", "src/export.py, tests/test_export.py")
    )
    assert answer.mix["feature_delivery.roadmap"] > 0.6
    assert answer.cited == (0, 5)


def test_unit_with_two_commit_types_is_split_evenly():
    assert categorize_lines("feat: add refunds", "docs: describe taxes").mix == {
        "feature_delivery.roadmap": 0.5,
        "maintenance.docs": 0.5,
    }


WORDS = st.sampled_from(
    ["fix", "Add", "feat:", "chore(deps):", "wip", "CVE-2020-1", "bug", "a.md,", "test_a.py", "v1.2"]
)
TEXTS = st.lists(WORDS | st.text(max_size=8), max_size=6).map(" ".join)
EVIDENCE = st.lists(st.tuples(st.sampled_from(get_args(EvidenceTag.__value__)), TEXTS), max_size=6).map(
    lambda lines: make_evidence(*lines)
)


@given(st.lists(EVIDENCE, max_size=8))
def test_every_answer_is_valid_and_independent_of_its_batch(batch):
    for evidence, answer in zip(batch, DEFAULT_CATEGORIZER.categorize(batch), strict=True):
        assert [answer] == DEFAULT_CATEGORIZER.categorize([evidence])
        assert bool(answer.mix) == bool(answer.cited)
        assert set(answer.cited) <= set(range(len(evidence.lines)))
        assert set(answer.mix) <= set(DEFAULT_TAXONOMY.subcategories)
        assert not answer.mix or (sum(answer.mix.values()) == pytest.approx(1) and min(answer.mix.values()) > 0)


def test_answers_keep_their_order_across_batches():
    batch = [make_evidence(title) for title in ("wip", "Fix the total", "docs: taxes")]
    assert DEFAULT_CATEGORIZER.categorize(batch * 300) == DEFAULT_CATEGORIZER.categorize(batch) * 300
