"""Plain `dg dev` in a checkout with default settings, driven through Chromium and the GraphQL API."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.support.browser import open_chromium_page
from materialize_pipeline_tests.support.dagster_ui import launch_backfill
from materialize_pipeline_tests.support.deployment import run_deployment
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit, make_fixes, make_issue

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
DG = Path(sys.executable).with_name("dg")
BROWSER_TIMEOUT_MILLISECONDS = 300_000
UNIT_COUNT = 8
RECORDS = [
    make_issue("PAY-12", "Checkout crashes"),
    make_commit("PAY-12 stop the poison in the cache"),
    *make_fixes(UNIT_COUNT - 2),
    make_commit("fix: the oldest crash", day="2020-01-06"),
]


@pytest.fixture(scope="module")
def shared_deployment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    for name in "dagster.yaml", "workspace.yaml", "pyproject.toml":
        shutil.copy(CHECKOUT / name, directory)
    (directory / "materialize_pipeline").symlink_to(CHECKOUT / "materialize_pipeline")
    with LlmServer() as llm:
        project = Project(directory, OPENAI_BASE_URL=llm.url, OPENAI_API_KEY="none")
        del project.variables["MATERIALIZE_HOME"]
        project.variables["DAGSTER_HOME"] = str(directory)  # Only then does `dg` read `telemetry` in dagster.yaml.
        with run_deployment(project, [DG, "dev"]) as dagster:
            project.run_cli("run", project.write(*RECORDS))
            yield project, dagster, llm


@pytest.fixture
def deployment(shared_deployment):
    _, dagster, llm = shared_deployment
    llm.faults_by_text.clear()
    llm.reset()
    dagster.wait_until_idle()
    return shared_deployment


def test_dg_lists_the_definitions_and_launches_a_partition(deployment):
    project, _, llm = deployment
    options = {"cwd": project.directory, "env": project.environment, "capture_output": True, "text": True}
    listing = subprocess.run([DG, "list", "defs", "--json"], check=True, **options).stdout
    assert all(name in listing for name in ("work_unit_investments", "retry_failed", "after_sync"))

    query = "SELECT min(partition_key) FROM work_unit_investments"
    key = project.run_cli("sql", query, "--format", "csv").stdout.split()[-1].strip('"')
    config = '{"ops": {"work_unit_investments": {"config": {"model": "zeroth"}}}}'
    project.run_cli(
        "exec", "dg", "launch", "--assets", "work_unit_investments", "--partition", key, "--config-json", config
    )
    assert llm.billed_unit_count == 1


def test_browser_backfill_finishes_and_its_failed_partition_can_be_run_alone(deployment):
    _, dagster, llm = deployment
    llm.faults_by_text = {"poison": "refusal"}
    previous_run_count = len(dagster.list_runs())
    with open_chromium_page(1600) as page:
        page.set_default_timeout(BROWSER_TIMEOUT_MILLISECONDS)
        page.route(lambda url: not url.startswith(f"{dagster.url}/"), lambda route: route.abort())
        partitions_url = f"{dagster.url}/assets/work_unit_investments?view=partitions"
        page.goto(partitions_url)
        page.get_by_text(f"Materialized ({UNIT_COUNT})").wait_for()
        launch_backfill(page, "All", {"model": "first", "force": True})
        page.goto(f"{dagster.url}/runs?view=backfills")
        page.get_by_text("Failure", exact=True).wait_for()
        dagster.wait_until_idle()
        assert dagster.list_job_names()[previous_run_count:] == ["__ASSET_JOB", "finalize"]
        assert len(llm.counts_by_evidence) == UNIT_COUNT

        llm.faults_by_text.clear()
        llm.reset()
        page.goto(partitions_url)
        page.get_by_text("Failed (1)").wait_for()
        page.get_by_text(f"Materialized ({UNIT_COUNT - 1})").wait_for()
        page.get_by_placeholder("Filter by name").fill("PAY-12")
        page.get_by_text("PAY-12~").first.wait_for()
        launch_backfill(page, "Failed", {"model": "first"})
        wait_until(lambda: llm.billed_unit_count)
        dagster.wait_until_idle()
        page.goto(partitions_url)
        page.get_by_text(f"Materialized ({UNIT_COUNT})").wait_for()
        assert llm.billed_unit_count == 1
        assert [url for url in page.requests if not url.startswith((dagster.url, "data:", "blob:"))] == []


def test_forced_backfill_and_forced_command_resume_when_re_executed(deployment):
    project, dagster, llm = deployment
    llm.faults_by_text = {"poison": "refusal"}
    failed_backfill_id = dagster.launch_backfill(model="second", force=True)
    assert dagster.wait_for_backfill(failed_backfill_id) == "COMPLETED_FAILED"
    project.run_cli("run", "--model", "third", "--force", status=3)
    command_run = [run for run in dagster.list_runs() if run["jobName"] == "chunk"][-1]

    llm.faults_by_text.clear()
    llm.reset()
    retry_backfill_id = dagster.reexecute_backfill(failed_backfill_id)
    assert dagster.reexecute_run(command_run["id"]) == "SUCCESS"
    assert dagster.wait_for_backfill(retry_backfill_id) == "COMPLETED_SUCCESS"
    assert llm.billed_unit_count == 2


def test_backfill_finishes_when_its_window_excludes_partitions(deployment):
    _, dagster, llm = deployment
    previous_run_count = len(dagster.list_runs())
    assert (
        dagster.wait_for_backfill(dagster.launch_backfill(model="fourth", from_date="2026-01-01")) == "COMPLETED_FAILED"
    )
    dagster.wait_until_idle()
    assert llm.billed_unit_count == UNIT_COUNT - 1
    assert [(run["jobName"], run["status"]) for run in dagster.list_runs()[previous_run_count:]] == [
        ("__ASSET_JOB", "SUCCESS"),
        ("finalize", "SUCCESS"),
    ]


def test_sensor_launches_no_run_after_a_backfill_of_all_assets(deployment):
    _, dagster, llm = deployment
    previous_run_count = len(dagster.list_runs())
    all_assets = "work_items", "work_graph", "work_unit_investments", "work_unit_membership"
    assert dagster.wait_for_backfill(dagster.launch_backfill(all_assets, model="fifth")) == "COMPLETED_SUCCESS"
    dagster.wait_until_idle()
    assert (llm.billed_unit_count, set(dagster.list_job_names()[previous_run_count:])) == (UNIT_COUNT, {"__ASSET_JOB"})
