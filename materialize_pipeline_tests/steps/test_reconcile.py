"""What cannot be recomputed survives the loss of either store, and a loss of items is reported."""

import shutil
from pathlib import Path

import pytest

from materialize_pipeline.analytics.status import read_status
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.steps.chunk.write import ERASURE_REASON
from materialize_pipeline.warehouse.tables import TABLES
from materialize_pipeline_tests.support.records import make_commit, make_fixes, make_issue
from materialize_pipeline_tests.support.repository import Repository
from materialize_pipeline_tests.support.stores import (
    lose_clickhouse,
    lose_postgres,
    restore_clickhouse,
    snapshot_clickhouse,
)


def override_first_item(project):
    item_id = project.fetch_scalar("SELECT min(item_id) FROM work_items")
    project.stores.save_user_settings("override", {item_id: {"risk.security": 1.0}})


def test_older_clickhouse_regains_later_sources_answers_and_overrides_and_forgets_removed_sources(project, llm):
    first, removed = project.write(*make_fixes(2), name="a.jsonl"), project.write(*make_fixes(1, 9), name="c.jsonl")
    project.run(first, removed, model="m")
    snapshot = snapshot_clickhouse(project)
    Pipeline().remove_source(removed)
    override_first_item(project)
    project.run(project.write(*make_fixes(3, start=2), name="b.jsonl"), model="m")
    expected, unit_count = project.snapshot_views(), llm.billed_unit_count

    restore_clickhouse(project, snapshot)
    project.run(first)

    assert project.snapshot_views() == expected
    assert (project.count_statuses(), llm.billed_unit_count) == ({"ok": 4, "overridden": 1}, unit_count)


def test_losing_postgres_and_later_clickhouse_keeps_answers_and_overrides(project, llm):
    Pipeline().sync([project.write(*make_fixes(4))])
    override_first_item(project)
    project.run(model="m")
    expected = project.snapshot_views()

    lose_postgres(project)
    project.run()
    lose_clickhouse(project)
    project.run(model="m")

    assert (project.snapshot_views(), llm.billed_unit_count) == (expected, 3)
    assert expected["work_unit_quotes"]


@pytest.mark.parametrize(("is_deleted", "cause"), [(True, "no longer exists"), (False, "overwritten")])
def test_lost_items_that_their_file_cannot_supply_are_an_error_until_it_is_back(project, is_deleted, cause):
    path = Path(project.write(make_issue("PAY-1", "One"), make_issue("PAY-2", "Two")))
    Pipeline().sync([path])
    lose_clickhouse(project)
    project.write(make_issue("PAY-2", "Two, edited"), make_issue("PAY-3", "Three"))
    if is_deleted:
        path.unlink()

    for _ in range(2):
        with pytest.raises(PipelineError, match=rf"lost \d items? of {path}, and it .*{cause}.*: PAY-1"):
            Pipeline().sync()

    project.write(make_issue("PAY-1", "One"), make_issue("PAY-2", "Two"))
    Pipeline().sync()
    assert project.fetch_scalar("SELECT count() FROM work_items") == (2 if is_deleted else 3)
    assert project.fetch_rows("SELECT error FROM work_sources") == [("",)]


def test_answers_written_with_a_fast_clock_do_not_hide_later_ones(project, llm, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("materialize_pipeline.warehouse.state.time.time_ns", lambda: 4_000_000_000 * 10**9)
        project.run(project.write(*make_fixes(2)), model="a")

    expected_version = project.run(model="b").model_version

    assert project.fetch_rows("SELECT DISTINCT model_version FROM work_unit_investments") == [(expected_version,)]


def test_unclear_answers_erase_no_mix(project, llm):
    project.configure("[llm]\nunits_per_request = 1")
    project.run(project.write(*make_fixes(2)), model="m")
    expected = project.snapshot_views()
    llm.faults_by_text = {"crash": "unclear"}

    tally = project.run(model="m", force=True).tally
    assert (tally.failed, tally.unfinished, read_status(project.stores).failures) == (2, 2, {ERASURE_REASON: 2})
    assert project.snapshot_views() == expected

    project.run(model="another")
    assert project.snapshot_views() == expected


def test_removed_source_leaves_no_text_and_its_answers_are_reused(project, llm):
    secret_source = project.write(make_commit("feat: acquire Zorblatt Industries"), name="secret.jsonl")
    project.run(project.write(*make_fixes(2)), secret_source, model="m")

    def find_tables_with_text():
        warehouse = project.stores.warehouse
        tables = [table for table in TABLES if b"Zorblatt" in warehouse.fetch_bytes(f"SELECT * FROM {table}", "TSV")]
        with project.stores.connect() as connection:
            query = "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname LIKE 'materialize%'"
            for (table,) in connection.execute(query).fetchall():
                if connection.execute(f"SELECT 1 FROM {table} AS row WHERE row::text LIKE '%Zorblatt%'").rowcount:
                    tables.append(table)
        return tables

    assert {"items", "units"} <= set(find_tables_with_text())
    Pipeline().remove_source(secret_source)
    assert find_tables_with_text() == []

    project.run(secret_source, model="m")
    assert (llm.billed_unit_count, project.count_statuses()) == (3, {"ok": 3})


def test_history_that_neither_clickhouse_nor_a_shallow_clone_has_is_an_error(project, tmp_path):
    upstream = Repository(tmp_path / "shop")
    upstream.commit("feat: add checkout")
    upstream.commit("fix: round totals")
    clone = project.directory / "shop"
    upstream.run_git("clone", "--quiet", upstream.path.as_uri(), clone)
    Pipeline().sync([clone])
    shutil.rmtree(clone)
    upstream.run_git("clone", "--quiet", "--depth=1", upstream.path.as_uri(), clone)
    lose_clickhouse(project)

    with pytest.raises(PipelineError, match=f"lost 1 item of {clone}"):
        Pipeline().sync()

    upstream.run_git("-C", clone, "fetch", "--quiet", "--unshallow")
    Pipeline().sync()
    assert project.fetch_scalar("SELECT count() FROM work_items") == 2


def test_sync_of_one_source_after_the_loss_of_postgres_reads_no_other(project):
    first, second = project.write(*make_fixes(1), name="a.jsonl"), project.write(*make_fixes(1, 5), name="b.jsonl")
    Pipeline().sync([first, second])
    Path(second).write_text("invalid")
    lose_postgres(project)

    Pipeline().sync([first])

    Path(second).unlink()
    lose_clickhouse(project)
    with pytest.raises(PipelineError, match=f"lost 1 item of {second}"):
        Pipeline().sync()
