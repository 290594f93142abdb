"""Dagster's overhead per partition: `python -m materialize_pipeline_tests.benchmarks.bookkeeping [UNITS]`.

One chunk of answered units runs with Dagster and then without it. The difference includes the run's fixed costs.
"""

import atexit
import os
import sys
import tempfile
from pathlib import Path

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.orchestration.runner import Runner
from materialize_pipeline.pipeline import Pipeline, Window
from materialize_pipeline.progress import Progress
from materialize_pipeline.steps.chunk.run import ChunkRequest, run_chunk
from materialize_pipeline.warehouse.answers import PendingUnit
from materialize_pipeline.warehouse.units import list_current_keys
from materialize_pipeline_tests.benchmarks.measurement import get_postgres_cpu_seconds
from materialize_pipeline_tests.benchmarks.process_usage import measure_cpu_seconds
from materialize_pipeline_tests.support.workload import write_workload


def measure_call(stores, function, *arguments):
    """Return the CPU seconds of the call in this process, and in Postgres."""
    with stores.connect() as connection:
        initial_postgres_seconds = get_postgres_cpu_seconds(connection)
        _, client_seconds = measure_cpu_seconds(function, *arguments)
        return client_seconds, get_postgres_cpu_seconds(connection) - initial_postgres_seconds


def main(unit_count):
    pipeline = Pipeline(model="local")
    pipeline.run([write_workload(Path("work.jsonl"), unit_count)])
    stores = pipeline.stores
    keys, runner = list_current_keys(stores.warehouse), Runner(stores, Progress())
    units = [PendingUnit("", key, 0) for key in keys]
    with_dagster = measure_call(stores, lambda: runner.run_chunks(units, Window(), "dagster", force=False))
    without_dagster = measure_call(stores, run_chunk, stores, keys, ChunkRequest("direct"), None, lambda _: None)
    client_ms, postgres_ms = (
        1000 * (total_seconds - direct_seconds) / len(keys)
        for total_seconds, direct_seconds in zip(with_dagster, without_dagster, strict=True)
    )
    print(f"{len(keys):,} partitions: {client_ms:.3f} CPU ms each in this process, and {postgres_ms:.3f} in Postgres")
    release_engine()


if __name__ == "__main__":
    temporary_directory = tempfile.TemporaryDirectory()
    atexit.register(temporary_directory.cleanup)  # Registered first, so it runs after the embedded Postgres stops.
    os.chdir(temporary_directory.name)
    for name in [name for name in os.environ if name.startswith("MATERIALIZE_")]:
        del os.environ[name]
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
