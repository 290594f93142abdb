"""Kills, Postgres restarts and concurrent runs. One more run must then give the views of a clean run.

Only requests that were in flight may be billed twice. `CRASH_ROUNDS=200 pytest -m slow -k seeded_faults` runs a long
series.
"""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY
from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.faults import crash_worker
from materialize_pipeline_tests.faults.crash_worker import CrashPoint
from materialize_pipeline_tests.support.history import History
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit, make_issue

WORKER_TIMEOUT_SECONDS = 300
SAMPLE_INTERVAL_SECONDS = 0.6
UNITS_PER_REQUEST = 6
MAX_UNITS_IN_FLIGHT = crash_worker.CONCURRENCY * UNITS_PER_REQUEST

CRASH_POINTS = [CrashPoint(name, side) for name in crash_worker.BOUNDARIES for side in ("before", "after")]
FAULTS = ["kill_worker", "restart_postgres", "start_concurrent_runs", "sync_during_run"]
"""Methods of `CrashScenario`. Each returns the number of units that may be billed twice."""

SAMPLE_QUERY = """SELECT
    (SELECT round(sum(active_days), 6) FROM work_unit_effort),
    (SELECT count() - uniqExact(item_id) FROM work_unit_items),
    (SELECT count() - uniqExact(item_id, category) FROM work_unit_membership),
    (SELECT uniqExact(item_id) FROM work_unit_membership)"""


class ViewSample(NamedTuple):
    """The views' totals, read in one statement."""

    active_days: float
    duplicate_item_count: int
    duplicate_membership_count: int
    member_count: int


class CrashScenario:
    """One project on its own Postgres server, whose records change before each fault."""

    def __init__(self, directory, postgres_url, seed, llm, new_project, monkeypatch):
        directory.joinpath("project").mkdir()
        self.project = Project(directory / "project", MATERIALIZE_POSTGRES_URL=postgres_url)
        self.postgres_directory = directory / "postgres"
        self.llm, self.new_project, self.monkeypatch = llm, new_project, monkeypatch
        self.history, self.rng, self.change_count = History(seed, max_commits=80), random.Random(seed), 0
        self.project.enter(monkeypatch)
        for _ in range(2):  # Two generations of membership, so that the next run has one to drop.
            self.change_records()
            self.run_to_completion()

    def change_records(self):
        """Apply random changes, plus fixed ones that guarantee new evidence and a superseded partition key."""
        self.change_count += 1
        self.history.apply_changes(15)
        title = f"Rotate key {self.change_count}"
        self.history.records["OPS-1"] = make_issue("OPS-1", title, closed_at="2026-03-01T00:00:00Z")
        for index in range(16):
            message = f"Bump package {index} to {self.change_count}"
            commit = make_commit(message, author="renovate[bot]", name=f"bump {index}")
            self.history.records[commit["sha"]] = commit
        temporary_file = Path(self.project.write(*self.history.records.values(), name="records.tmp"))
        self.source = str(temporary_file.replace(temporary_file.with_name("records.jsonl")))

    def start_worker(self, **options):
        return crash_worker.start_worker(self.project, self.source, **options)

    def run_to_completion(self):
        worker = self.start_worker()
        worker.join(WORKER_TIMEOUT_SECONDS)
        assert worker.exitcode == 0

    def inject_fault(self, fault):
        """Change the records, inject `fault` (one of FAULTS, or a `CrashPoint`), run again, and check the result."""
        previous_rebilled_count = self.count_rebilled_units()
        initial_sample = self.read_sample()
        self.change_records()
        valid_active_days = {initial_sample.active_days, self.history.count_person_days()}
        with self.sample_views() as samples:
            max_rebilled_count = self.crash_at(fault) if isinstance(fault, CrashPoint) else getattr(self, fault)()
            self.run_to_completion()
        final_sample = self.read_sample()
        valid_active_days.add(self.history.count_person_days())  # `sync_during_run` changes the records again.

        assert self.count_rebilled_units() - previous_rebilled_count <= max_rebilled_count, fault
        assert {sample.active_days for sample in samples} <= valid_active_days, fault
        assert {sample.duplicate_item_count for sample in samples} == {0}, fault
        assert {sample.duplicate_membership_count for sample in samples} == {0}, fault
        if fault != "sync_during_run":  # In that case membership may be projected while some units are pending.
            valid_member_counts = {initial_sample.member_count, final_sample.member_count}
            assert {sample.member_count for sample in samples} <= valid_member_counts, fault
        with self.project.open_instance() as instance:
            keys = {key for (key,) in self.project.fetch_rows("SELECT partition_key FROM work_unit_investments")}
            assert keys <= instance.get_materialized_partitions(INVESTMENTS_KEY), fault
        assert self.project.snapshot_views() == self.compute_clean_views(), fault

    def crash_at(self, crash_point):
        worker = self.start_worker(crash_point=crash_point)
        worker.join(WORKER_TIMEOUT_SECONDS)
        if worker.exitcode == 0 and crash_point.boundary_name == "keys retired":
            # No key is retired while Dagster lists an earlier, killed chunk run as unfinished.
            with self.project.open_instance() as instance:
                assert any(run.job_name == "chunk" and not run.is_finished for run in instance.get_runs())
        else:
            assert worker.exitcode == -signal.SIGKILL, crash_point
        return 0

    def kill_worker(self):
        worker = self.start_worker()
        self._wait_for_random_point(worker)
        worker.kill()
        worker.join()
        return MAX_UNITS_IN_FLIGHT

    def restart_postgres(self):
        worker = self.start_worker()
        self._wait_for_random_point(worker)
        pid_file = self.postgres_directory / "data" / "postmaster.pid"
        previous_pid = pid_file.read_text().split()[0]
        os.kill(int(previous_pid), self.rng.choice([signal.SIGQUIT, signal.SIGINT]))
        worker.join(WORKER_TIMEOUT_SECONDS)
        assert worker.exitcode in (0, crash_worker.EXPECTED_ERROR_EXIT_CODE)
        wait_until(lambda: _has_restarted(pid_file, previous_pid))
        return MAX_UNITS_IN_FLIGHT

    def start_concurrent_runs(self):
        workers = [self.start_worker() for _ in range(3)]
        for worker in workers:
            worker.join(WORKER_TIMEOUT_SECONDS)
        assert [worker.exitcode for worker in workers] == [0, 0, 0]
        return 0

    def sync_during_run(self):
        request_count, run_worker = self.llm.received_count, self.start_worker()
        wait_until(lambda: self.llm.received_count > request_count)
        self.change_records()
        sync_worker = self.start_worker(sync_only=True)
        for worker in run_worker, sync_worker:
            worker.join(WORKER_TIMEOUT_SECONDS)
        assert (run_worker.exitcode, sync_worker.exitcode) == (0, 0)
        return 0

    def count_rebilled_units(self):
        return self.llm.billed_unit_count - len(self.llm.counts_by_evidence)

    def read_sample(self):
        return ViewSample(*self.project.fetch_rows(SAMPLE_QUERY)[0])

    def compute_clean_views(self):
        """Return the views of a new project after one run on the current records."""
        with LlmServer() as clean_llm, self.monkeypatch.context() as patch:
            patch.setenv("OPENAI_BASE_URL", clean_llm.url)
            clean_project = self.new_project()
            clean_project.run(clean_project.write(*self.history.records.values()), model="m")
            views = clean_project.snapshot_views()
        self.project.enter(self.monkeypatch)
        return views

    @contextmanager
    def sample_views(self):
        """Yield a list, to which a thread appends samples until the context exits. A failed read is raised then."""
        samples, stop_event, warehouse = [], threading.Event(), self.project.stores.warehouse

        def collect_samples():
            while not stop_event.wait(SAMPLE_INTERVAL_SECONDS if samples else 0):
                samples.append(ViewSample(*warehouse.rows(tuple, SAMPLE_QUERY)[0]))

        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(collect_samples)
            try:
                yield samples
            finally:
                stop_event.set()
        future.result()

    def _wait_for_random_point(self, worker):
        """With probability 0.5, wait for the LLM step, the only one in which a fault can cause a second bill."""
        request_count = self.llm.received_count
        if self.rng.random() < 0.5:
            wait_until(lambda: self.llm.received_count > request_count)
            time.sleep(self.rng.uniform(0, 0.3))
        else:
            worker.join(self.rng.uniform(0.3, 3))


def _has_restarted(pid_file, previous_pid):
    try:
        fields = pid_file.read_text().split()
    except FileNotFoundError:
        return False
    return fields[-1:] == ["ready"] and fields[0] != previous_pid


@pytest.fixture
def create_scenario(tmp_path, llm, new_project, monkeypatch):
    llm.latency = 0.05
    with run_private_postgres(tmp_path / "postgres") as url:
        yield lambda seed: CrashScenario(tmp_path, url, seed, llm, new_project, monkeypatch)


@pytest.mark.slow
def test_each_kind_of_fault_ends_in_the_views_of_a_clean_run(create_scenario):
    scenario = create_scenario(0)
    for fault in [*FAULTS, CrashPoint("answers written", "before")]:
        scenario.inject_fault(fault)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shard", [0, 1])
def test_crash_before_or_after_each_boundary_bills_nothing_twice(create_scenario, shard):
    scenario = create_scenario(shard)
    for crash_point in CRASH_POINTS[shard::2]:
        scenario.inject_fault(crash_point)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(100, 100 + int(os.environ.get("CRASH_ROUNDS", "10")) // 10))
def test_seeded_faults_end_in_the_views_of_a_clean_run(create_scenario, seed):
    scenario = create_scenario(seed)
    for _ in range(10):
        faults = [*FAULTS, "kill_worker", "kill_worker", scenario.rng.choice(CRASH_POINTS)]
        scenario.inject_fault(scenario.rng.choice(faults))
