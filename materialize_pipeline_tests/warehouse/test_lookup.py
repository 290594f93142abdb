import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.warehouse.lookup import resolve_item
from materialize_pipeline_tests.support.records import make_commit, make_issue


def test_unambiguous_abbreviation_resolves_to_its_item(project):
    first_commit, second_commit = (
        make_commit("Fixes #7") | {"sha": "abcd1" + "0" * 35},
        make_commit("Fixes #8") | {"sha": "abcd2" + "0" * 35},
    )
    numeric_sha_commit = make_commit("Fixes #8", name="api", repo="acme/workshop") | {"sha": "1234567" + "e" * 33}
    issue = make_issue("PAY-12", "Refunds", url="https://jira.example.org/browse/PAY-12")
    project.run(project.write(first_commit, second_commit, numeric_sha_commit, issue))
    warehouse = project.stores.warehouse
    key = project.fetch_scalar("SELECT partition_key FROM work_unit_investments WHERE work_unit_id = 'acme/shop#7'")
    for item_id, texts in {
        "PAY-12": ["PAY-12", " pay-12 ", "12", "https://jira.example.org/browse/PAY-12?focus=1"],
        "acme/shop#7": ["ACME/Shop#7", "shop#7", "#7", "7", key],
        "acme/shop#8": ["shop#8"],
        f"acme/shop@{first_commit['sha']}": ["ABCD1", "shop@abcd1", "@abcd1", first_commit["sha"]],
        f"acme/workshop@{numeric_sha_commit['sha']}": ["1234567"],
    }.items():
        assert [resolve_item(warehouse, text) for text in texts] == [item_id] * len(texts)
    for text, candidates in {"#8": "acme/shop#8, acme/workshop#8", "abcd": "abcd1.*abcd2"}.items():
        with pytest.raises(InputError, match=candidates):
            resolve_item(warehouse, text)
    for text in ("", "PAY-1", "hop#7", ".*#7", "(#7", "%(x)s", "'; --", "abc", "#" + "9" * 5000, "²", "\udcff"):
        with pytest.raises(InputError, match="No item"):
            resolve_item(warehouse, text)
