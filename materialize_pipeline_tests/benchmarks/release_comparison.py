"""Compares the working tree with the release, on the same Python and the standard workload, in interleaved rounds."""

import sys
from collections import defaultdict
from operator import attrgetter
from statistics import median

from materialize_pipeline_tests.benchmarks.measurement import RUN_ARGUMENTS, open_harness
from materialize_pipeline_tests.support.release import RELEASE_VERSION, install_release
from materialize_pipeline_tests.support.workload import write_workload

WORKING_TREE = "this tree"
WARM_UP_UNIT_COUNT = 100

METRICS = {
    "CPU s": attrgetter("cpu_seconds"),
    "wall s": attrgetter("wall_seconds"),
    "PG CPU s": attrgetter("server_usage.postgres_cpu_seconds"),
    "peak MB": attrgetter("peak_megabytes"),
    "requests": attrgetter("server_usage.llm_request_count"),
}


def measure_round(python, directory, unit_count):
    """Return the measurement of each scenario, starting from empty stores."""
    command = python, "-E", "-m", "materialize_pipeline"  # Without -E, PYTHONPATH could shadow the release.
    with open_harness(directory) as harness:
        record_file = write_workload(directory / "work.jsonl", unit_count)
        measurements = {
            "sync": harness.measure_command(*command, "sync", record_file),
            "cold": harness.measure_command(*command, *RUN_ARGUMENTS),
            "nothing changed": harness.measure_command(*command, *RUN_ARGUMENTS),
        }
        write_workload(record_file, unit_count, changed=0.01)
        return measurements | {"1% changed": harness.measure_command(*command, *RUN_ARGUMENTS)}


def compare_with_release(directory, unit_counts, round_count):
    pythons = {RELEASE_VERSION: install_release().python, WORKING_TREE: sys.executable}
    for python in pythons.values():  # Compiles bytecode and fills the page cache.
        measure_round(python, directory, WARM_UP_UNIT_COUNT)
    for unit_count in unit_counts:
        samples = defaultdict(lambda: defaultdict(list))
        for round_index in range(round_count):
            # The order alternates, so that a drift in the machine's speed affects both equally.
            for version in reversed(pythons) if round_index % 2 else pythons:
                for scenario, measurement in measure_round(pythons[version], directory, unit_count).items():
                    samples[scenario][version].append(measurement)
        print_comparison(f"{unit_count:,} units, median of {round_count}", samples)


def print_comparison(title, samples):
    """`samples` holds the measurements of each round, by scenario and version."""
    print(f"{title:32}{RELEASE_VERSION:>11}{WORKING_TREE:>11}{'ratio':>9}   ratio of each round")
    for metric, get_value in METRICS.items():
        for scenario, measurements in samples.items():
            release_values = list(map(get_value, measurements[RELEASE_VERSION]))
            tree_values = list(map(get_value, measurements[WORKING_TREE]))
            release_median, tree_median = median(release_values), median(tree_values)
            round_ratios = " ".join(map(format_ratio, tree_values, release_values, strict=True))
            print(
                f"  {metric:10}{scenario:20}{release_median:11,.2f}{tree_median:11,.2f}"
                f"{format_ratio(tree_median, release_median):>9}   {round_ratios}",
                flush=True,
            )


def format_ratio(numerator, denominator):
    return f"{numerator / denominator:.2f}x" if denominator else "-"
