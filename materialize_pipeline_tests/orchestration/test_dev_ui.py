"""What the UI of `dev` tells its user, read in Chromium. Each test leaves screenshots in its `tmp_path`."""

import re
from urllib.parse import quote

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.support.browser import open_chromium_page
from materialize_pipeline_tests.support.dagster_ui import launch_backfill
from materialize_pipeline_tests.support.deployment import run_deployment
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit, make_fixes

pytestmark = pytest.mark.slow

BROWSER_TIMEOUT_MILLISECONDS = 60_000
UNIT_COUNT = 30
POISONED_COUNT = 3
SETTINGS = """
[llm]
input_price = 1
output_price = 4
[dagster]
allowed_hosts = ["effort.example.org"]
"""
ASSET_PATH = "/assets/work_unit_investments"


@pytest.fixture(scope="module")
def shared_deployment(tmp_path_factory):
    with LlmServer() as llm:
        project = Project(tmp_path_factory.mktemp("project"), OPENAI_BASE_URL=llm.url, OPENAI_API_KEY="none")
        project.configure(SETTINGS)
        poisoned = [make_commit(f"fix: poison in cache {index}") for index in range(POISONED_COUNT)]
        with run_deployment(project) as dagster:
            project.run_cli("sync", project.write(*make_fixes(UNIT_COUNT - POISONED_COUNT), *poisoned))
            dagster.wait_until_idle()
            yield dagster, llm


@pytest.fixture(scope="module")
def shared_page(shared_deployment):
    dagster, _ = shared_deployment
    with open_chromium_page(1600, 1200, base_url=dagster.url) as page:
        page.set_default_timeout(BROWSER_TIMEOUT_MILLISECONDS)
        page.route(lambda url: not url.startswith(f"{dagster.url}/"), lambda route: route.abort())
        yield page


@pytest.fixture
def ui(shared_deployment, shared_page, tmp_path):
    dagster, llm = shared_deployment
    llm.faults_by_text.clear()
    llm.reset()

    def expect_texts(name, *texts):
        try:
            for text in texts:
                shared_page.get_by_text(text).first.wait_for()
        finally:
            shared_page.screenshot(path=tmp_path / f"{name}.png")

    yield dagster, llm, shared_page, expect_texts
    shared_page.goto("about:blank")


def get_last_backfill_run_id(dagster):
    return [run["id"] for run in dagster.list_runs() if run["jobName"] == "__ASSET_JOB"][-1]


def test_other_hosts_and_origins_are_refused_over_http_and_websockets(shared_deployment):
    dagster, _ = shared_deployment

    def post_query(**headers):
        response = httpx2.post(
            f"{dagster.url}/graphql", json={"query": "{ version }"}, headers=headers, trust_env=False
        )
        return response.status_code

    assert post_query(host="other.example") == post_query(origin="https://other.example") == 403
    assert post_query(host="effort.example.org", origin="https://effort.example.org") == 200
    url, options = f"ws://127.0.0.1:{dagster.port}/graphql", {"subprotocols": ["graphql-ws"], "proxy": None}
    with connect(url, origin=dagster.url, **options) as websocket:
        assert websocket.subprotocol == "graphql-ws"
    with pytest.raises(InvalidStatus, match="403"), connect(url, origin="https://other.example", **options):
        pass


def test_mistyped_config_is_explained_and_turns_no_partition_red(ui):
    dagster, llm, page, expect_texts = ui
    page.goto(f"{ASSET_PATH}?view=partitions")
    page.get_by_text(f"Materialized ({UNIT_COUNT})").wait_for()
    launch_backfill(page, "All", {"model": "first", "from_date": "2026-3-1"})
    page.get_by_text("View error").click()
    expect_texts("date", "from_date must look like 2026-03-31, but is '2026-3-1'")

    assert dagster.wait_for_backfill(dagster.launch_backfill(model="first", repos=["shpo"])) == "COMPLETED_FAILED"
    page.goto(f"{ASSET_PATH}?view=partitions")
    expect_texts("partitions", f"Materialized ({UNIT_COUNT})", "Failed (0)")
    assert llm.billed_unit_count == 0


def test_spent_budget_is_explained_in_the_run_and_totalled_in_the_overview(ui):
    dagster, llm, page, expect_texts = ui
    backfill_id = dagster.launch_backfill(model="first", max_tokens=3000)
    dagster.wait_for_backfill(backfill_id)
    left_count = UNIT_COUNT - llm.billed_unit_count
    assert 0 < left_count < UNIT_COUNT
    page.goto(f"/runs/{get_last_backfill_run_id(dagster)}")
    expect_texts("run", f"{left_count} of {UNIT_COUNT} units left: max_tokens (3,000)", f"run_id: {backfill_id}")

    dagster.wait_until_idle()
    page.goto(f"{ASSET_PATH}?view=overview")
    expect_texts("overview", "units, ok", "mix, by", "cost, all time")


def test_failed_partition_shows_its_reason_and_one_job_retries_all(ui):
    dagster, llm, page, expect_texts = ui
    llm.faults_by_text = {"poison": "refusal"}
    dagster.wait_for_backfill(dagster.launch_backfill(model="second"))
    dagster.wait_until_idle()
    key = dagster.list_failed_keys()[0]
    page.goto(f"{ASSET_PATH}?view=partitions&partition={quote(key, safe='')}")
    expect_texts("partition", f"Failed ({POISONED_COUNT})", re.compile(r"poison in cache \d \| .*refus"))
    page.get_by_text("View all historical events").click()
    expect_texts("history", "Failed")

    llm.faults_by_text.clear()
    llm.reset()
    page.goto("/locations/materialize_pipeline/jobs/retry_failed/playground")
    expect_texts("launchpad", "Launch Run")
    page.get_by_role("button", name="Launch Run").click()
    wait_until(lambda: llm.billed_unit_count)
    dagster.wait_until_idle()
    expect_texts("retry", f"categorized: {POISONED_COUNT}; LLM requests, whole run: 1")
    assert (llm.billed_unit_count, dagster.list_failed_keys()) == (POISONED_COUNT, [])
