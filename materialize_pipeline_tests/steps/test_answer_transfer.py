"""A stricter redactor changes stored evidence, and only other changes are requested again."""

from materialize_pipeline_tests.support.records import make_commit
from materialize_pipeline_tests.support.stores import lose_clickhouse


def test_answers_and_quotes_survive_a_stricter_redactor(project, llm, monkeypatch):
    def write_commits(last_title):
        body = f"Card 4111 1111 1111 1111 fails. {'More words. ' * 200}"
        return project.write(
            make_commit(f"fix: rotate STRIPE_KEY=sesame\n\n{body}"),
            make_commit("docs: password reset flow"),
            make_commit(last_title, name="edited"),
        )

    with monkeypatch.context() as patch:
        patch.setattr("materialize_pipeline.categorize.boilerplate.redact_secrets", lambda text: text)
        patch.setattr("materialize_pipeline.planning.freshness.EVIDENCE_VERSION", 3)
        project.run(write_commits("fix: call 415-555-0132"), model="m")
    assert ("fix: rotate STRIPE_KEY=sesame",) in project.fetch_rows("SELECT quote FROM work_unit_quotes")

    project.run(write_commits("feat: dial 415-555-0132"), model="m")
    assert (llm.billed_unit_count, project.count_statuses()) == (4, {"ok": 3})
    assert ("fix: rotate STRIPE_KEY=[removed]",) in project.fetch_rows("SELECT quote FROM work_unit_quotes")
    assert not any(b"sesame" in body or b"4111" in body for body in llm.bodies)

    lose_clickhouse(project)
    project.run(model="m")
    assert llm.billed_unit_count == 4
