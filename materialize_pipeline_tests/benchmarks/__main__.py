"""Measures the whole product through its command line, against the baseline design or against release 0.1.0.

    python -m materialize_pipeline_tests.benchmarks [--units N...] [--repo PATH...] [--latency S --concurrency N]
    python -m materialize_pipeline_tests.benchmarks --compare-release [--units N...] [--rounds N]

Each row is one process. Its CPU time and memory include the embedded ClickHouse and git. They exclude the stand-in LLM,
and Postgres, whose CPU time has a column of its own.
"""

import argparse
import json
import tempfile
from itertools import pairwise
from pathlib import Path

from materialize_pipeline_tests.benchmarks import baseline
from materialize_pipeline_tests.benchmarks.measurement import (
    RUN_ARGUMENTS,
    measure_process,
    open_harness,
    print_header,
    print_row,
)
from materialize_pipeline_tests.benchmarks.release_comparison import compare_with_release
from materialize_pipeline_tests.support.project import COMMAND
from materialize_pipeline_tests.support.repository import Repository
from materialize_pipeline_tests.support.workload import write_workload

DEFAULT_UNIT_COUNTS = [1000, 10_000, 100_000]
MAX_BASELINE_CHUNKS = 20

MIX_QUERY = """SELECT theme, sum(share * effort_days) FROM work_unit_investments
    ARRAY JOIN mapKeys(theme_distribution) AS theme, mapValues(theme_distribution) AS share GROUP BY theme"""


def measure_standard_workload(harness, unit_count):
    """Return the CPU seconds of the cold run."""
    record_file = write_workload(harness.directory / "work.jsonl", unit_count)
    harness.report_cli("sync", "sync", record_file)
    cold_run = harness.report_cli("cold, from synced data", *RUN_ARGUMENTS)
    unchanged_run = harness.report_cli("nothing changed", *RUN_ARGUMENTS)
    write_workload(record_file, unit_count, changed=0.01)
    harness.report_cli("1% changed, with its sync", *RUN_ARGUMENTS)
    harness.report_cli("status", "status")
    row = json.loads(harness.run_cli("sql", "SELECT max(work_unit_id) AS id FROM work_unit_items", "--format=jsonl"))
    harness.report_cli("explain", "explain", row["id"])
    harness.report_cli("sql, mix by theme", "sql", MIX_QUERY)
    harness.report_cli("report", "report", "-o", "report.html")
    harness.report_cli("export membership", "export", "work_unit_membership", "-o", "membership.parquet")
    measure_baseline(harness, unit_count, "cold", cold_run)
    measure_baseline(harness, unit_count, "nothing changed", unchanged_run)
    return cold_run.cpu_seconds


def measure_baseline(harness, unit_count, scenario, product_run):
    """Run the first chunks of the baseline design, and extrapolate to all `unit_count` units."""
    total_chunk_count = unit_count // baseline.UNITS_PER_CHUNK
    chunk_count = min(MAX_BASELINE_CHUNKS, total_chunk_count)
    measurement = harness.report_module(f"baseline, {scenario}, {chunk_count} chunks", baseline.__name__, chunk_count)
    startup_seconds, chunk_seconds = json.loads(measurement.stdout)
    total_seconds = startup_seconds + chunk_seconds * unit_count / baseline.UNITS_PER_CHUNK
    ratio = total_seconds / product_run.cpu_seconds
    print(f"    extrapolated to {total_chunk_count} chunks: {total_seconds:,.1f} CPU s, {ratio:,.1f}x the product's")


def measure_throughput(harness, unit_count, latency_seconds, concurrency):
    harness.run_cli("sync", write_workload(harness.directory / "work.jsonl", unit_count))
    run = harness.report_cli(f"cold, {latency_seconds:g} s latency", *RUN_ARGUMENTS, "--concurrency", concurrency)
    min_wall_seconds = run.server_usage.llm_request_count * latency_seconds / concurrency
    print(f"    {run.wall_seconds / min_wall_seconds:.3f}x (requests x latency / concurrency)")


def measure_repository(harness, path):
    harness.report_cli("first run, local categorizer", "run", path)
    harness.report_cli("nothing changed", "run")
    harness.report_cli("cold, from the graph", *RUN_ARGUMENTS)


def measure_first_run(directory):
    """The run includes creating and starting the embedded Postgres."""
    repository = Repository(directory / "small")
    for index in range(200):
        repository.commit(f"Fix the rounding in case {index}", {f"src/{index % 20}.py": f"{index}\n"})
    for label, arguments in ("--help", ["--help"]), ("first run, 200 commits", ["run", "small"]):
        print_row(label, measure_process([*COMMAND, *arguments], directory))


def measure_working_tree(directory, unit_counts, options):
    print_header()
    measure_first_run(directory)
    cold_seconds = {}
    for unit_count in unit_counts:
        print(f"{unit_count:,} units")
        with open_harness(directory / "harness", options.latency) as harness:
            if options.latency:
                measure_throughput(harness, unit_count, options.latency, options.concurrency)
            else:
                cold_seconds[unit_count] = measure_standard_workload(harness, unit_count)
    for smaller_count, larger_count in pairwise(cold_seconds):
        ratio = cold_seconds[larger_count] / cold_seconds[smaller_count]
        print(f"Cold: {larger_count / smaller_count:g}x the units take {ratio:.1f}x the CPU time")
    for path in options.repo:
        print(path)
        with open_harness(directory / "harness") as harness:
            measure_repository(harness, path.resolve())


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--units", type=int, nargs="*", help="default: 1000 10000 100000, or none with --repo")
    parser.add_argument("--repo", type=Path, nargs="*", default=[], help="git repositories to measure")
    parser.add_argument("--latency", type=float, default=0, help="measure only throughput, at this LLM latency")
    parser.add_argument("--concurrency", type=int, default=32, help="with --latency (default: %(default)s)")
    parser.add_argument("--compare-release", action="store_true", help="measure only the ratios to release 0.1.0")
    parser.add_argument("--rounds", type=int, default=5, help="with --compare-release (default: %(default)s)")
    options = parser.parse_args()
    if options.compare_release and (options.repo or options.latency):
        parser.error("--compare-release cannot be combined with --repo or --latency")
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {options.rounds}")
    return options


def main():
    options = parse_options()
    unit_counts = options.units or ([] if options.repo else DEFAULT_UNIT_COUNTS)
    with tempfile.TemporaryDirectory() as directory:
        if options.compare_release:
            compare_with_release(Path(directory, "harness"), unit_counts, options.rounds)
        else:
            measure_working_tree(Path(directory), unit_counts, options)


if __name__ == "__main__":
    main()
