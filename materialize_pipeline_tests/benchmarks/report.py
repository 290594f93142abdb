"""Measures `report`, `explain`, `export` and the summary, against the baseline `sql "SELECT 1"` in the same run.

Run `python -m materialize_pipeline_tests.benchmarks.report DIRECTORY [--units N]`. A directory with no home is filled
with the standard workload, and kept for later runs.
"""

import argparse
import sys
from pathlib import Path

from materialize_pipeline_tests.benchmarks import summary_time
from materialize_pipeline_tests.benchmarks.measurement import measure_process
from materialize_pipeline_tests.support.project import COMMAND
from materialize_pipeline_tests.support.workload import write_workload

COMMANDS = {
    "baseline": ["sql", "SELECT 1"],
    "report": ["report", "-o", "out.html"],
    "report, a quarter": ["report", "--quarter", "2025Q3", "-o", "out.html"],
    "explain, an issue": ["explain", "PAY-77"],
    "explain, a short form": ["explain", "#153"],
    "export, CSV": ["export", "work_items", "-o", "out.csv"],
    "export, Parquet": ["export", "work_items", "-o", "out.parquet"],
}
SUMMARY_ARGUMENTS = {"summary, after a change": ["--invalidate"], "summary, unchanged": []}


def main(directory, unit_count, repeat_count):
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / ".materialize").exists():
        record_file = write_workload(directory / "workload.jsonl", unit_count)
        measure_process([*COMMAND, "run", record_file.name], directory)
    print(f"{'':24}{'CPU s':>8}{'x baseline':>12}{'wall s':>8}{'peak MB':>9}{'file MB':>9}")
    baseline_seconds = None
    for label, arguments in COMMANDS.items():
        runs = [measure_process([*COMMAND, *arguments], directory) for _ in range(repeat_count)]
        cpu_seconds = min(run.cpu_seconds for run in runs)
        baseline_seconds = baseline_seconds or cpu_seconds
        file_size = f"{(directory / arguments[-1]).stat().st_size / 1e6:9.1f}" if "-o" in arguments else ""
        print(
            f"{label:24}{cpu_seconds:8.2f}{cpu_seconds / baseline_seconds:12.1f}"
            f"{min(run.wall_seconds for run in runs):8.2f}{min(run.peak_megabytes for run in runs):9.0f}{file_size}",
            flush=True,
        )
    for label, arguments in SUMMARY_ARGUMENTS.items():
        command = [sys.executable, "-m", summary_time.__name__, *arguments]
        cpu_seconds = min(float(measure_process(command, directory).stdout.split()[-1]) for _ in range(repeat_count))
        print(f"{label:24}{cpu_seconds:8.2f}{cpu_seconds / baseline_seconds:12.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--units", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    main(options.directory, options.units, options.repeats)
