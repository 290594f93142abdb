import dagster as dg

from materialize_pipeline.orchestration import checks
from materialize_pipeline_tests.support.records import make_fixes

CORRUPTIONS = {
    "effort_is_conserved": "units UPDATE effort = [] WHERE revision = 1",
    "distributions_sum_to_one": "answers UPDATE mix = map('quality.bugfix', 0.5) WHERE 1",
    "membership_is_complete": "membership UPDATE item_ids = ['acme/shop@other'] WHERE 1",
    "items_are_in_one_unit": "units UPDATE members = arrayConcat(members, members) WHERE revision = 1",
}


def list_failed_checks(stores):
    results = [*checks.graph_checks(stores=stores), *checks.membership_checks(stores=stores)]
    assert {result.check_name for result in results} == CORRUPTIONS.keys()
    assert all(result.severity is dg.AssetCheckSeverity.ERROR for result in results)
    return {result.check_name for result in results if not result.passed}


def test_each_check_fails_on_the_corruption_that_it_guards_against_and_not_before(project):
    project.run(project.write(*make_fixes(3)))
    expected = set()
    assert list_failed_checks(project.stores) == expected
    for name, corruption in CORRUPTIONS.items():
        project.stores.warehouse.execute(f"ALTER TABLE {corruption}")
        expected.add(name)
        assert list_failed_checks(project.stores) == expected
