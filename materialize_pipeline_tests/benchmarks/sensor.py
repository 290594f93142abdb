"""Measures Dagster's daemon and webserver, on the embedded stores, with a zero-latency LLM and the standard workload.

    python -m materialize_pipeline_tests.benchmarks.sensor [--units N ...]

At each size it measures an idle deployment, a 1% change from the start of `sync` to membership, and a forced backfill
of all partitions from launch to completion. CPU seconds are those of `dev` and its descendants, including Postgres.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from materialize_pipeline_tests.benchmarks.measurement import get_tree_cpu_seconds
from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.support.deployment import run_deployment
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.workload import write_workload

IDLE_SECONDS = 30
TARGET_SECONDS = 12


def measure_action(label, deployment, llm, action):
    """Print the action's row, and return its wall seconds."""
    llm.reset()
    start_time, initial_cpu_seconds = time.monotonic(), get_tree_cpu_seconds(deployment.process.pid)
    action()
    wall_seconds = time.monotonic() - start_time
    cpu_seconds = get_tree_cpu_seconds(deployment.process.pid) - initial_cpu_seconds
    print(
        f"  {label:<32}{wall_seconds:7.1f} s{cpu_seconds:7.1f} CPU s{llm.billed_unit_count:8,} units billed"
        f"   load {os.getloadavg()[0]:.1f}"
    )
    return wall_seconds


def measure_deployment(directory, unit_count, llm):
    """Return the wall seconds of the 1% change, and of the backfill."""
    project = Project(directory, MATERIALIZE_MODEL="stand-in", OPENAI_BASE_URL=llm.url, OPENAI_API_KEY="none")
    record_file = write_workload(directory / "work.jsonl", unit_count)
    project.run_cli("run", record_file)
    with run_deployment(project) as deployment:
        deployment.wait_until_idle()
        print(f"{unit_count:,} units")
        measure_action("idle", deployment, llm, lambda: time.sleep(IDLE_SECONDS))

        def sync_and_wait_for_membership():
            run_count = len(deployment.list_runs())
            project.run_cli("sync")
            wait_until(
                lambda: any(
                    (run["jobName"], run["status"]) == ("finalize", "SUCCESS")
                    for run in deployment.list_runs()[run_count:]
                ),
                interval=0.5,
            )
            assert llm.billed_unit_count == unit_count // 100

        def run_backfill():
            assert deployment.wait_for_backfill(deployment.launch_backfill(force=True)) == "COMPLETED_SUCCESS"
            assert llm.billed_unit_count == unit_count

        write_workload(record_file, unit_count, changed=0.01)
        change_seconds = measure_action("1% changed, sync to membership", deployment, llm, sync_and_wait_for_membership)
        deployment.wait_until_idle()
        return change_seconds, measure_action("forced backfill of all", deployment, llm, run_backfill)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--units", type=int, nargs="+", default=[1000, 10_000])
    unit_counts, change_seconds, backfill_seconds = parser.parse_args().units, {}, {}
    with LlmServer() as llm:
        for unit_count in unit_counts:
            with tempfile.TemporaryDirectory() as directory:
                durations = measure_deployment(Path(directory), unit_count, llm)
            change_seconds[unit_count], backfill_seconds[unit_count] = durations
    min_units, max_units = min(unit_counts), max(unit_counts)
    print(
        f"Sync to membership at {max_units:,} units: {change_seconds[max_units]:.1f} s "
        f"(target at 10,000: {TARGET_SECONDS} s)."
    )
    if min_units < max_units:
        ratio = backfill_seconds[max_units] / backfill_seconds[min_units]
        print(f"A backfill {max_units / min_units:.0f} times as large takes {ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
