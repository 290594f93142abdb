"""What the sensor buys, counted at the stand-in LLM."""

import json
import shlex
import shutil
import signal

import dagster as dg
import pytest

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.orchestration import assets
from materialize_pipeline.orchestration.runner import Runner
from materialize_pipeline.pipeline import Pipeline, Window
from materialize_pipeline.warehouse import schema
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.daemon import FULL_CYCLE, count_members
from materialize_pipeline_tests.support.records import make_commit, make_fixes, make_issue

pytestmark = pytest.mark.slow

COMMAND = "materialize-pipeline run --model configured"
TAXONOMY = '[taxonomy.work]\nbugfix = "Fixes"\nfeature = "Features"'


def read_waiting():
    return {entry["reason"]: entry["units"] for entry in json.loads(invoke_cli("status", "--json").stdout)["waiting"]}


def count_tokens(llm):
    return llm.input_tokens + llm.output_tokens


def assert_only_new_work_is_bought(daemon, llm, reason, unit_count):
    """The sensor buys 2 newly synced units and none of the `unit_count` held ones, and reports those."""
    llm.reset()
    daemon.run_until_idle()
    assert llm.billed_request_count == 0
    Pipeline().sync([daemon.project.write(*make_fixes(2, start=900), name="new.jsonl")])
    daemon.run_until_idle()
    assert (llm.billed_unit_count, read_waiting()) == (2, {reason: unit_count})
    assert daemon.skip_reason.startswith(f"{unit_count} unit")
    assert f"`{COMMAND}`" in daemon.skip_reason


@pytest.mark.parametrize(
    ("options", "reason"),
    [(["--dry-run"], "dry_run"), (["--max-tokens", "2500"], "budget"), (["--from", "2026-01-01"], "window")],
)
def test_what_a_limited_run_leaves_waits_for_the_printed_command(daemon, project, configured_llm, options, reason):
    daemon.sync(*make_fixes(20, day="2025-01-06"))
    source = project.write(*make_fixes(37, day="2025-01-06"), *make_fixes(3, start=37))
    invoke_cli("run", source, *options, status=3 if reason == "budget" else 0)
    held_count = 40 - configured_llm.billed_unit_count
    assert_only_new_work_is_bought(daemon, configured_llm, reason, held_count)
    assert daemon.skip_reason in invoke_cli("status").stdout

    invoke_cli(*shlex.split(COMMAND)[1:])
    assert (configured_llm.billed_unit_count, read_waiting()) == (2 + held_count, {})


def test_a_limited_run_that_dies_before_its_sync_leaves_the_schedule_nothing_to_buy(
    daemon, project, configured_llm, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Runner, "sync_sources", None)
        project.run(project.write(*make_fixes(4)), window=Window(repos=("acme/other",)))
    assert daemon.execute(dg.RunRequest(job_name="sync")).success
    assert_only_new_work_is_bought(daemon, configured_llm, "window", 4)


def test_a_backfill_with_a_budget_holds_what_it_leaves(daemon, configured_llm):
    daemon.sync(*make_fixes(4))
    Pipeline().build_graph()
    daemon.execute_chunk(max_tokens=0)
    assert_only_new_work_is_bought(daemon, configured_llm, "budget", 4)


def test_a_taxonomy_edit_buys_no_history_even_together_with_a_sync(daemon, project, configured_llm):
    daemon.sync(*make_fixes(5))
    daemon.run_until_idle()
    project.configure(TAXONOMY)
    daemon.sync(*make_fixes(6))
    daemon.run_until_idle()
    assert configured_llm.billed_unit_count == 6
    assert_only_new_work_is_bought(daemon, configured_llm, "categorizer", 5)


def test_naming_a_model_buys_nothing_that_the_local_categorizer_answered(daemon, project, llm):
    invoke_cli("run", project.write(*make_fixes(3)), "--dry-run", "--model", "configured")
    daemon.run_until_idle()
    assert count_members(project) == 3, "the local categorizer is free, and sends nothing"
    daemon.sync(*make_fixes(5))
    daemon.run_until_idle()
    project.configure('model = "configured"')
    assert_only_new_work_is_bought(daemon, llm, "categorizer", 5)


def test_removing_a_rule_or_regrouping_buys_nothing(daemon, project, configured_llm):
    project.configure('[[rules]]\ncategory = "risk.security"\ntitle = "importer"')
    daemon.sync(*make_fixes(2), make_issue("PAY-1", "Refunds"), *(make_commit(f"PAY-1 {word}") for word in "abc"))
    daemon.run_until_idle()
    assert configured_llm.billed_unit_count == 1
    project.configure("[graph]\nmax_unit_items = 2")
    daemon.run_until_idle()
    held_count = project.fetch_scalar("SELECT countIf(status != 'ok') FROM work_unit_investments")
    assert (configured_llm.billed_unit_count, held_count > 2) == (1, True)
    assert_only_new_work_is_bought(daemon, configured_llm, "settings", held_count)


def test_a_sync_that_shrinks_a_unit_or_renames_its_epic_is_bought(daemon, project, configured_llm):
    commits = [make_commit(f"PAY-1 fix the {word}") for word in ("rounding", "currency")]
    issues = [make_issue("PAY-1", "Refunds fail"), make_issue("PAY-2", "Add coupons", parent="PAY-9")]
    daemon.sync(*commits, *issues, make_commit("PAY-2 add the form"), make_issue("PAY-9", "Growth", type="Epic"))
    daemon.run_until_idle()
    configured_llm.reset()
    daemon.sync({"kind": "delete", "id": f"acme/shop@{commits[0]['sha']}"}, make_issue("PAY-9", "Sales", type="Epic"))
    daemon.run_until_idle()
    assert (configured_llm.billed_unit_count >= 2, daemon.skip_reason) == (True, "All is current.")


def test_an_upgrade_buys_neither_pending_units_nor_items_that_it_reads_differently(daemon, project, configured_llm):
    daemon.sync(*make_fixes(4))
    Pipeline().build_graph()
    project.stores.warehouse.execute("TRUNCATE TABLE approvals")  # 0.1.0 stored neither approvals nor source states.
    project.stores.save_user_settings("source_state", {str(project.directory / "records.jsonl"): None})
    daemon.run_until_idle()
    assert (configured_llm.billed_request_count, read_waiting()) == (0, {"settings": 4})

    reread_commits = [make_commit(f"{fix['message']} again", name=fix["message"]) for fix in make_fixes(3)]
    daemon.sync(*reread_commits, *make_fixes(2, start=3))
    daemon.run_until_idle()
    assert (configured_llm.billed_unit_count, read_waiting()) == (1, {"settings": 4})


def test_the_loss_of_clickhouse_releases_no_hold_and_no_dry_run_source(daemon, project, configured_llm):
    project.run(project.write(*make_fixes(4)), max_tokens=0)
    invoke_cli("run", project.write(*make_fixes(3, start=4), name="private.jsonl"), "--dry-run")
    release_engine()
    shutil.rmtree(project.stores.settings.ensure_directory("clickhouse"))
    schema._warehouses.clear()
    assert daemon.execute(dg.RunRequest(job_name="sync")).success
    daemon.run_until_idle()
    assert (configured_llm.billed_request_count, read_waiting()) == (0, {"restored": 4, "dry_run_source": 3})


def test_a_chunk_that_is_cancelled_in_the_queue_holds_only_its_own_units(daemon, project, configured_llm):
    project.configure("[dagster]\nchunk_size = 3")
    daemon.sync(*make_fixes(6))
    daemon.execute(*daemon.evaluate_tick())
    cancelled_request, _ = daemon.evaluate_tick()
    daemon.cancel(cancelled_request)
    daemon.advance_clock(60)
    daemon.run_until_idle()
    assert configured_llm.billed_unit_count == 3
    assert_only_new_work_is_bought(daemon, configured_llm, "cancelled", 3)

    daemon.execute(cancelled_request)
    assert configured_llm.billed_unit_count == 2, "a range that spans held units skips them"
    daemon.sync(*make_fixes(7))
    daemon.cursor = None
    daemon.run_until_idle()
    assert configured_llm.billed_unit_count == 3, "an old cancellation holds no later work"


def test_cancelling_the_graph_build_holds_the_synced_work(daemon, configured_llm):
    daemon.sync(*make_fixes(3))
    daemon.cancel(*daemon.evaluate_tick())
    daemon.advance_clock(60)
    assert_only_new_work_is_bought(daemon, configured_llm, "cancelled", 3)


def test_ctrl_c_in_a_chunk_holds_the_later_chunks_too(daemon, project, configured_llm):
    project.configure("[dagster]\nchunk_size = 12")
    configured_llm.hold_after = 1
    with project.start_cli("run", project.write(*make_fixes(24)), "--concurrency", 1) as command:
        try:
            configured_llm.wait_until_held(timeout=200)
            command.send_signal(signal.SIGINT)
            command.communicate(timeout=200)
        finally:
            command.kill()
    configured_llm.release()
    assert_only_new_work_is_bought(daemon, configured_llm, "cancelled", 18)


def test_ctrl_c_before_the_first_chunk_holds_the_synced_work(daemon, project, configured_llm, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(assets, "dispatch_graph", lambda *_, **__: signal.raise_signal(signal.SIGINT))
        project.run(project.write(*make_fixes(3)))
    assert_only_new_work_is_bought(daemon, configured_llm, "cancelled", 3)


def test_the_daily_limit_spans_syncs_reexecutions_and_the_loss_of_postgres(daemon, project, configured_llm):
    project.configure("[dagster]\ndaily_max_tokens = 3000\nchunk_size = 30")
    daemon.sync(*make_fixes(40))
    daemon.execute(*daemon.evaluate_tick())
    chunks = daemon.evaluate_tick()
    for chunk in chunks * 2:
        daemon.execute(chunk)
    daemon.sync(*make_fixes(42))
    assert "chunk" not in daemon.run_until_idle()
    assert 0 < count_tokens(configured_llm) <= 3000
    assert read_waiting() == {"daily_limit": 42 - configured_llm.billed_unit_count}
    assert "daily_max_tokens" in daemon.skip_reason

    daemon.execute_sql("TRUNCATE materialize.llm_daily_usage, materialize.llm_usage")
    daemon.execute(chunks[0])
    daemon.execute(chunks[1])
    assert count_tokens(configured_llm) <= 3000

    for _ in range(5):
        previous_token_count = count_tokens(configured_llm)
        daemon.advance_day()
        daemon.run_until_idle()
        assert count_tokens(configured_llm) - previous_token_count <= 3000
    assert (configured_llm.billed_unit_count, daemon.skip_reason) == (42, "All is current.")


def test_a_dry_run_source_is_sent_only_after_a_real_run_names_it(daemon, project, configured_llm):
    private_records = [make_commit("feat: secret launch"), make_issue("PAY-9", "A secret plan", type="Epic")]
    private = project.write(*private_records, make_issue("PAY-1", "A secret bug"), *make_fixes(1), name="my data.jsonl")
    linked_records = [make_commit("PAY-1 fix it"), make_issue("PAY-2", "Form", parent="PAY-9"), make_commit("PAY-2 x")]
    public = project.write(*make_fixes(3), *linked_records, name="public.jsonl")
    assert "secret launch" in invoke_cli("run", private, "--show-requests").stdout
    assert "secret" not in invoke_cli("run", public, "--show-requests").stdout

    assert "only a dry run has named" in invoke_cli("run", public).stderr
    assert configured_llm.billed_unit_count == 3, "an identical record in the public source is public"
    project.write(*private_records, make_commit("feat: another secret"), name="my data.jsonl")
    daemon.execute(dg.RunRequest(job_name="sync"))
    daemon.run_until_idle()
    daemon.execute_chunk(force=True)
    invoke_cli("run")
    assert not any("secret" in str(body) for body in configured_llm.bodies)
    assert "Only a dry run has named it" in invoke_cli("sources").stdout

    status = json.loads(invoke_cli("status", "--json").stdout)
    [waiting] = status["waiting"]
    assert (status["dry_run_sources"], waiting["reason"]) == ([private], "dry_run_source")
    configured_llm.reset()
    invoke_cli(*shlex.split(waiting["command"])[1:])
    assert (configured_llm.billed_unit_count, read_waiting()) == (waiting["units"], {})


def test_run_without_arguments_sends_the_only_source_after_its_dry_run(daemon, project, configured_llm):
    invoke_cli("run", project.write(*make_fixes(3)), "--dry-run")
    assert json.loads(invoke_cli("run", "--dry-run", "--json").stdout)["llm_requests"] == 1
    invoke_cli("run")
    daemon.sync(*make_fixes(4))
    assert (daemon.run_until_idle(), configured_llm.billed_unit_count) == (FULL_CYCLE, 4)
