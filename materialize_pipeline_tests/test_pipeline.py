"""The whole path, through Dagster, on real stores."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from materialize_pipeline.analytics.status import read_status
from materialize_pipeline.domain.window import Window
from materialize_pipeline.effort.model import DEFAULT_MODEL, EFFORT_MODEL_VERSION
from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.warehouse import schema
from materialize_pipeline.warehouse.checks import check_effort_is_conserved
from materialize_pipeline.warehouse.state import EffortState
from materialize_pipeline_tests.support.records import make_commit, make_fixes, make_issue, make_pull_request
from materialize_pipeline_tests.support.repository import Repository

MARCH = Window(date(2026, 3, 1), date(2026, 3, 31))


def list_materialized_keys(project, chunk_count=1):
    with project.open_instance() as instance:
        chunks = [run for run in instance.get_runs() if run.job_name == "chunk"][:chunk_count]
        events = [entry.dagster_event for run in chunks for entry in instance.all_logs(run.run_id)]
    return [event.partition for event in events if event and event.is_step_materialization]


def count_runs(project):
    with project.open_instance() as instance:
        return instance.get_runs_count()


def test_repository_becomes_units_effort_quotes_and_membership(project, llm):
    repository = Repository(project.directory / "shop")
    repository.commit("feat: add checkout (#7)\n\nFixes #3", {"a.py": "1\n2\n"}, date="2026-03-02T10:00:00Z")
    repository.commit("docs: explain checkout", {"README.md": "1\n"}, date="2026-03-02T11:00:00Z")
    repository.commit("fix: round totals\n\nFixes #3", {"b.py": "1\n"}, date="2026-03-04T10:00:00Z")
    result = project.run("shop", model="m")

    assert (result.tally.units, result.tally.categorized, result.spent.requests) == (2, 2, 1)
    query = "SELECT active_days, effort_lines, status FROM work_unit_investments WHERE work_unit_id = 'shop#3'"
    assert project.fetch_rows(query) == [(1.5, 3, "ok")]
    assert dict(project.fetch_rows("SELECT kind, count() FROM work_items GROUP BY kind")) == {
        "commit": 3,
        "pr": 1,
        "issue": 1,
    }
    assert project.fetch_scalar("SELECT uniqExact(item_id) FROM work_unit_membership") == 5
    quotes = project.fetch_rows("SELECT quote, title || body FROM work_unit_quotes JOIN work_items USING item_id")
    assert any(quote in text for quote, text in quotes)
    assert project.fetch_rows("SELECT requests, input_tokens, output_tokens FROM llm_usage") == [
        (llm.billed_request_count, llm.input_tokens, llm.output_tokens)
    ]


def test_second_run_asks_nothing_and_starts_no_dagster_run(project, llm):
    project.run(project.write(*make_fixes(8)), model="m")
    run_count = count_runs(project)
    tally = project.run(model="m").tally
    assert (tally.categorized, tally.reused, llm.billed_unit_count, count_runs(project)) == (0, 8, 8, run_count)


def test_new_commit_keeps_the_units_name_and_runs_only_its_partition(project, llm):
    records = [
        *make_fixes(5),
        make_issue("PAY-1", "Refunds fail"),
        make_commit("PAY-1 retry refunds", day="2026-03-05"),
    ]
    project.run(project.write(*records), model="m")
    llm.reset()
    project.run(project.write(*records, make_commit("PAY-1 log refund errors", day="2026-03-06")), model="m")
    assert llm.billed_unit_count == 1
    # A run of one partition records its output, and then the description of its unit.
    assert list_materialized_keys(project) == ["PAY-1~7", "PAY-1~7"]
    assert project.fetch_rows("SELECT count(), sum(active_days) FROM work_unit_investments") == [(6, 3)]


def test_reviews_worklogs_and_calibration_update_effort_without_the_llm(project, llm):
    commits = [make_commit(f"PAY-{number} retry refund step {number}", lines=100) for number in range(1, 12)]
    pull_request = make_pull_request(7, "Retry refunds", commits[:1])
    project.run(project.write(*commits, pull_request), model="m")
    keys_query = "SELECT partition_key FROM work_unit_investments ORDER BY ALL"
    keys, uncalibrated_days = project.fetch_rows(keys_query), DEFAULT_MODEL.estimate_days(100)
    assert not EffortState.read(project.stores.warehouse).is_calibrated
    llm.reset()

    fields = {"kind": "worklog", "author": "ann@example.org", "started_at": "2026-03-02T09:00:00Z", "seconds": 28_800}
    worklogs = [{"id": str(number), "issue": f"PAY-{number}", **fields} for number in range(2, 12)]
    pull_request["reviews"] = [{"author": "bo", "submitted_at": "2026-03-03T10:00:00Z"}]
    project.run(project.write(*commits, pull_request, *worklogs), model="m")
    assert (llm.billed_unit_count, project.fetch_rows(keys_query)) == (0, keys)
    state = EffortState.read(project.stores.warehouse)
    assert (state.model_version, state.is_calibrated, state.calibration_hours) == (EFFORT_MODEL_VERSION, True, 80)
    assert state.scale == pytest.approx(1 / uncalibrated_days, rel=0.05)
    days = state.scale * uncalibrated_days
    assert dict(
        project.fetch_rows("SELECT role, sum(effort_days) FROM work_unit_effort GROUP BY role")
    ) == pytest.approx({"author": days, "reviewer": DEFAULT_MODEL.review_share * days, "worklog": 10})
    assert check_effort_is_conserved(project.stores.warehouse).passed


def test_line_counts_alone_update_effort_without_the_llm(project, llm):
    project.run(project.write(*make_fixes(2, lines=1)), model="m")
    project.run(project.write(*make_fixes(2, lines=50)), model="m")
    assert (project.fetch_scalar("SELECT sum(effort_lines) FROM work_unit_investments"), llm.billed_unit_count) == (
        100,
        2,
    )


def test_force_and_a_new_model_ask_again_and_going_back_is_free(project, llm):
    project.run(project.write(*make_fixes(4)), model="m")
    assert project.run(model="m", force=True).tally.categorized == 4
    assert project.run(model="n").tally.categorized == 4
    result = project.run(model="m")
    project.run()
    assert llm.billed_unit_count == 12
    assert project.fetch_rows("SELECT DISTINCT model_version FROM work_unit_investments") == [(result.model_version,)]


def test_identical_evidence_is_asked_once_across_chunks(project, llm):
    project.configure("[dagster]\nchunk_size = 2")
    tally = project.run(project.write(*(make_commit("Bump lodash", name=f"c{n}") for n in range(5))), model="m").tally
    assert (tally.categorized, llm.billed_unit_count, project.count_statuses()) == (5, 1, {"ok": 5})


def test_window_selects_units_and_membership_still_covers_the_rest(project, llm):
    january, march = make_fixes(3, day="2026-01-10"), make_fixes(2, start=3, day="2026-03-10")
    tally = project.run(project.write(*january, *march), model="m", window=MARCH).tally
    assert (tally.categorized, tally.pending, tally.unfinished) == (2, 3, 0)
    project.run(model="m")
    project.run(model="m", window=MARCH, force=True)
    assert llm.billed_unit_count == 7
    assert project.fetch_scalar("SELECT uniqExact(work_unit_id) FROM work_unit_membership") == 5


def test_scattered_window_leaves_the_keys_in_between_untouched(project, llm):
    records = [make_commit(f"fix: case {n}", day=f"2026-03-{n + 1:02}", repo=f"acme/r{n % 2}") for n in range(14)]
    project.run(project.write(*records), model="m", window=Window(repos=("acme/r1",)))
    assert (llm.billed_unit_count, len(list_materialized_keys(project)), project.count_statuses()) == (
        7,
        7,
        {"ok": 7, "pending": 7},
    )


def test_api_key_alone_sends_nothing(project, llm):
    result = project.run(project.write(*make_fixes(3)))
    assert (llm.received_count, result.tally.categorized, result.model_version[:6]) == (0, 3, "local@")


def test_local_answer_never_replaces_an_llms(project, llm):
    project.run(project.write(*make_fixes(3)), model="m")
    project.run(project.write(*make_fixes(4)), force=True)
    query = "SELECT splitByChar('@', model_version)[1] AS name, count() FROM work_unit_investments GROUP BY name"
    assert dict(project.fetch_rows(query)) == {"m": 3, "local": 1}


def test_failed_unit_has_no_mix_and_the_next_run_asks_only_for_it(project, llm):
    llm.faults_by_text = {"step 2": "unknown_category"}
    tally = project.run(project.write(*make_fixes(5)), model="m").tally
    assert (tally.categorized, tally.failed, tally.unfinished) == (4, 1, 1)
    query = "SELECT length(theme_distribution), reason != '' FROM work_unit_investments WHERE status = 'failed'"
    assert project.fetch_rows(query) == [(0, 1)]
    with project.stores.connect() as connection:
        checkpoint_counts = connection.execute(
            "SELECT status, count(*) FROM materialize.checkpoints GROUP BY 1"
        ).fetchall()
    assert dict(checkpoint_counts) == {"completed": 4, "failed": 1}
    llm.faults_by_text = {}
    llm.reset()
    project.run(model="m")
    assert (llm.billed_unit_count, project.count_statuses()) == (1, {"ok": 5})


def test_outage_leaves_good_answers_in_place_and_changed_units_stale(project, llm):
    ticket = [make_issue("PAY-1", "Refunds fail"), make_commit("PAY-1 retry refunds")]
    project.run(project.write(*make_fixes(3), *ticket), model="m")
    mix_query = (
        "SELECT work_unit_id, subcategory_distribution FROM work_unit_investments WHERE status != 'failed' ORDER BY 1"
    )
    expected = project.fetch_rows(mix_query)
    llm.outage = "bad_key"
    project.write(*make_fixes(4), *ticket, make_commit("PAY-1 log refund errors"))
    assert "OPENAI_API_KEY" in project.run(model="m", force=True).stopped
    assert project.count_statuses() == {"ok": 3, "stale": 1, "failed": 1}
    assert project.fetch_rows(mix_query) == expected


def test_budget_goes_to_the_largest_effort_first_even_if_it_is_the_latest_key(project, llm):
    project.run(project.write(*make_fixes(30)), model="m", max_tokens=0)
    large = [make_issue("PAY-1", "Refunds"), *(make_commit(f"PAY-1 part {n}", day=f"2026-03-1{n}") for n in range(4))]
    result = project.run(project.write(*make_fixes(30), *large), model="m", max_tokens=2500)
    assert 0 < result.tally.categorized < 31
    assert llm.input_tokens + llm.output_tokens <= 2500
    assert project.fetch_scalar("SELECT status FROM work_unit_investments WHERE work_unit_id = 'PAY-1'") == "ok"
    assert project.run(model="m").tally.unfinished == 0
    assert llm.billed_unit_count == 31


def test_unit_without_evidence_is_unclear_and_costs_nothing(project, llm):
    project.run(project.write(make_commit("", name="empty") | {"files": []}), model="m")
    assert (project.count_statuses(), llm.received_count) == ({"unclear": 1}, 0)


def test_views_follow_a_custom_taxonomy(project, llm):
    project.run(project.write(*make_fixes(3)), model="m")
    project.configure('[taxonomy.run]\nkeep = "Keeping the lights on"\n[taxonomy.grow]\nnew = "New things"')
    project.run(model="m", max_tokens=0)
    assert (project.count_statuses(), project.fetch_scalar("SELECT count() FROM work_unit_membership")) == (
        {"pending": 3},
        0,
    )
    project.run(model="m")
    categories = {category for (category,) in project.fetch_rows("SELECT category FROM work_unit_membership")}
    assert set() < categories <= {"run", "grow", "run.keep", "grow.new"}


def test_membership_has_weights_from_the_threshold_and_always_the_dominant(project):
    project.run(project.write(*make_fixes(1)))
    item = project.fetch_scalar("SELECT item_id FROM work_items")
    six_categories = [
        "risk.security",
        "quality.testing",
        "quality.bugfix",
        "maintenance.docs",
        "maintenance.debt",
        "risk.compliance",
    ]
    project.stores.save_user_settings("override", {item: dict.fromkeys(six_categories, 1 / 6)})
    Pipeline().refresh()
    assert sorted(project.fetch_rows("SELECT category, is_dominant FROM work_unit_membership")) == [
        ("maintenance", True),
        ("maintenance.debt", True),
        ("quality", False),
        ("risk", False),
    ]


def test_regrouping_reuses_answers_to_the_same_evidence(project, llm):
    commits = make_fixes(2)
    project.run(project.write(*commits), model="m")
    project.run(project.write(*commits, make_pull_request(7, "Fix the importer", commits)), model="m")
    project.run(project.write(*commits, {"kind": "delete", "id": "acme/shop#7"}), model="m")
    assert (llm.billed_unit_count, project.count_statuses()) == (3, {"ok": 2})


def test_change_of_settings_reaches_stored_items(project):
    project.run(project.write(make_commit("Update", author="Deploy Er <d@example.org>")))
    project.configure('[graph]\nbots = ["Deploy Er"]')
    project.run()
    assert project.fetch_rows("SELECT is_bot, active_days FROM work_unit_effort") == [(True, 0)]


def test_bad_source_changes_nothing_and_does_not_stop_the_others(project):
    good = project.write(*make_fixes(2), name="good.jsonl")
    bad = project.write(*make_fixes(3, start=2), {"kind": "commit"}, name="bad.jsonl")
    with pytest.raises(InputError, match=r"bad\.jsonl.*line 4"):
        project.run(bad, good)
    assert project.fetch_scalar("SELECT count() FROM work_items") == 2
    assert project.fetch_rows("SELECT source FROM work_sources") == [(good,)]


def test_removing_a_source_keeps_the_items_of_others_and_a_missing_file_keeps_all(project):
    first, second = (
        project.write(*make_fixes(3), name="a.jsonl"),
        project.write(*make_fixes(3, start=2), name="b.jsonl"),
    )
    project.run(first, second)
    (project.directory / "a.jsonl").unlink()
    assert project.run().tally.units == 5
    Pipeline().remove_source("a.jsonl")
    assert project.fetch_scalar("SELECT uniqExact(item_id) FROM work_unit_membership") == 3


@pytest.mark.parametrize("lost_store", ["postgres", "clickhouse"])
def test_either_store_can_be_lost_without_paying_again(project, llm, lost_store):
    project.run(project.write(*make_fixes(7)), model="m")
    project.stores.save_user_settings(
        "override", {project.fetch_scalar("SELECT min(item_id) FROM work_items"): {"risk.security": 1.0}}
    )
    project.run(model="m")
    expected = project.snapshot_views()
    if lost_store == "postgres":
        with project.stores.connect() as connection:
            schemas = connection.execute("SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_|^information'")
            connection.execute(f"DROP SCHEMA {', '.join(name for (name,) in schemas)} CASCADE; CREATE SCHEMA public")
    else:
        for table in project.stores.warehouse.fetch_column(str, "SHOW TABLES"):
            project.stores.warehouse.execute(f"DROP TABLE {table} SYNC")
        release_engine()
        shutil.rmtree(project.directory / ".materialize" / "clickhouse", ignore_errors=True)
        schema._warehouses.clear()
    project.run(model="m")
    assert project.snapshot_views() == expected
    project.run(project.write(*make_fixes(8)), model="m")
    assert (llm.billed_unit_count, project.count_statuses()) == (8, {"ok": 7, "overridden": 1})
    with project.open_instance() as instance:
        registered = set(instance.get_dynamic_partitions("work_units"))
    assert registered == {key for (key,) in project.fetch_rows("SELECT partition_key FROM work_unit_investments")}


def test_adaptation_is_opt_in_and_a_sync_does_not_redo_every_unit(project):
    records = [
        make_commit(f"{kind}: zorble the {kind} gadget {n}") for kind in ("feat", "fix", "docs") for n in range(180)
    ]
    shipped_version = project.run(project.write(*records)).model_version
    project.configure("[local]\nadapt = true")
    adapted = project.run()
    assert (adapted.model_version != shipped_version, adapted.tally.categorized) == (True, 540)
    later = project.run(project.write(*records, make_commit("Zorble", day="2026-04-01")))
    assert (later.model_version, later.tally.categorized) == (adapted.model_version, 1)


async def test_api_works_inside_a_running_event_loop(project, llm):
    assert project.run(project.write(*make_fixes(2)), model="m").tally.categorized == 2


def test_dry_run_and_override_leave_the_views_on_the_answers_that_they_show(project, llm):
    project.run(project.write(*make_fixes(2)), model="a")
    selected_version = project.run(model="b").model_version
    pipeline = Pipeline(model="a")
    pipeline.sync([project.write(*make_fixes(3))])
    pipeline.build_graph()
    pipeline.stores.save_user_settings("override", {"nothing": {"risk.security": 1.0}})
    pipeline.refresh()
    assert project.fetch_rows("SELECT DISTINCT model_version FROM work_unit_investments WHERE status = 'ok'") == [
        (selected_version,)
    ]


def test_status_reports_the_switch_of_models_that_run_then_makes(project, llm):
    first_version = project.run(project.write(*make_fixes(2)), model="a").model_version
    project.run(model="b")
    assert read_status(project.stores).to_do == read_status(project.stores.apply_flags(model="b")).to_do == []

    stores = project.stores.apply_flags(model="a")
    assert read_status(stores).to_do == ["Switch the views to the answers of a.", "Backfill membership."]
    project.run(model="a")
    assert project.fetch_rows("SELECT DISTINCT model_version FROM work_unit_investments") == [(first_version,)]
    assert (read_status(stores).to_do, llm.billed_unit_count) == ([], 4)


def test_pipeline_keeps_its_home_and_settings_after_a_change_of_directory(project, llm, tmp_path, monkeypatch):
    monkeypatch.delenv("MATERIALIZE_HOME")
    project.configure("[[rules]]\ncategory = 'docs'\ntitle = 'step 0'")
    pipeline = Pipeline(model="m")
    (tmp_path / "records.jsonl").write_text(Path(project.write(*make_fixes(2))).read_text())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MATERIALIZE_POSTGRES_URL", "invalid")
    monkeypatch.setenv("OPENAI_BASE_URL", "invalid")

    tally = pipeline.run(["records.jsonl"]).tally

    assert (tally.categorized, tally.overridden) == (1, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["records.jsonl"]
    assert pipeline.stores.warehouse.fetch_column(str, "SELECT source FROM work_sources") == [
        str(tmp_path / "records.jsonl")
    ]
