"""Redaction of the report's text. Every secret here is fictitious."""

import msgspec
import pytest

from materialize_pipeline.analytics.dataset import read_dataset
from materialize_pipeline.analytics.report_text import MAX_TITLE_LENGTH, ReportRedactor
from materialize_pipeline.analytics.selection import Selection
from materialize_pipeline_tests.support.records import make_commit, make_issue, make_sha

COMMIT_URL = f"https://git.example.org/acme/shop/commit/{make_sha('a')}"


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [
        (COMMIT_URL, COMMIT_URL),
        ("https://jira.example.org/browse/PAY-12?page=2", "https://jira.example.org/browse/PAY-12?page=2"),
        (f"{COMMIT_URL}?private_token=opensesame", COMMIT_URL),
        ("https://desk.example.org/ann@example.org/7", ""),
    ],
)
def test_url_keeps_its_ids_and_loses_its_secrets(url, expected_url):
    assert ReportRedactor().redact_url(url) == expected_url


def test_invisible_characters_do_not_prevent_redaction():
    assert ReportRedactor().redact_title("Ask ann\u200b@example.org") == "Ask [removed]"


def test_dataset_contains_no_secret(project):
    project.configure("""
        [teams."zelda@example.org"]
        repos = ["shop"]
        [[rules]]
        title = 'password=zelda'
        category = "risk.security"
    """)
    padding = "word " * (MAX_TITLE_LENGTH // 5 - 2)
    records = [
        make_issue("PAY-1", "Epic for zelda@example.org", type="Epic"),
        make_issue("PAY-2", "Fix mysql -pzelda", parent="PAY-1", url="https://jira.example.org/PAY-2?token=zelda"),
        make_commit("PAY-2 fix: crash for zelda@example.org"),
        make_commit("Remove password=zelda"),
        make_commit(f"{padding}zelda.lee@example.org and more"),
    ]
    project.run(project.write(*records, name="zelda@example.org.jsonl"))
    dataset, _ = read_dataset(project.stores, Selection())
    assert "zelda" not in msgspec.json.encode(dataset).decode()
    assert {name.title for name in dataset.names} == {
        "Fix mysql -p[removed]",
        "Remove password=[removed]",
        f"{padding}[removed] ",
    }
    assert [epic.title for epic in dataset.epics] == ["Epic for [removed]"]
