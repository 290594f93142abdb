"""Measures the LLM step: requests and characters per unit, CPU time, and the endpoint's utilization.

    python -m materialize_pipeline_tests.benchmarks.llm_text [SOURCE...] [--units N] [--latency S] [--concurrency N]

With no source it measures the standard workload. CPU time excludes the stand-in server and Postgres.
"""

import argparse
import asyncio
import os
import tempfile
import time
from pathlib import Path

from materialize_pipeline.cache import PostgresCache
from materialize_pipeline.categorize.evidence import build_evidence
from materialize_pipeline.domain.answers import Answer
from materialize_pipeline.effort.work_graph import build_work_graph
from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline.graph.node import build_node
from materialize_pipeline.postgres import schema
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.registry import SourceSpec
from materialize_pipeline.steps.chunk.llm_categorizer import request_llm_answers
from materialize_pipeline_tests.benchmarks.measurement import fetch_llm_stats, run_llm_server
from materialize_pipeline_tests.benchmarks.process_usage import measure_cpu_seconds
from materialize_pipeline_tests.support.workload import write_workload


def read_units(source):
    """Return the items of each unit in `source`."""
    settings = Settings()
    batches = SourceSpec(str(source)).open(settings).read(SyncState("", set, set))
    items = {item.id: item for batch in batches for item in batch.items}
    graph = build_work_graph([build_node(item, settings.graph) for item in items.values()], settings.graph)
    return [[items[member.item_id] for member in unit.members if member.item_id in items] for unit in graph.units]


async def request_all_answers(distinct_evidence, settings, postgres_url):
    async def stream_evidence():
        for evidence in distinct_evidence:
            yield evidence

    async with PostgresCache(postgres_url) as cache:
        run_id = str(time.time())
        outcomes = request_llm_answers(
            stream_evidence(), settings=settings, cache=cache, postgres_url=postgres_url, run_id=run_id, force=True
        )
        assert [type(outcome.result) async for outcome in outcomes] == [Answer] * len(distinct_evidence)


def measure_source(source, postgres_url, latency_seconds, concurrency):
    units = read_units(source)
    all_evidence, evidence_seconds = measure_cpu_seconds(lambda: [build_evidence(items)[0] for items in units])

    with run_llm_server(latency_seconds) as llm_url:
        os.environ |= {"OPENAI_BASE_URL": llm_url, "OPENAI_API_KEY": ""}
        settings, start_time = Settings(model="stand-in", concurrency=concurrency), time.monotonic()
        coroutine = request_all_answers(list(dict.fromkeys(all_evidence)), settings, postgres_url)
        _, request_seconds = measure_cpu_seconds(asyncio.run, coroutine)
        wall_seconds = time.monotonic() - start_time
        stats = fetch_llm_stats(llm_url)

    unit_count = len(units)
    print(f"{source}: {unit_count:,} units, {stats['units']:,} with distinct evidence")
    print(f"  requests per unit    {stats['requests'] / unit_count:8.3f}")
    print(f"  characters per unit  {stats['characters'] / unit_count:8,.0f}  request body and answer")
    print(f"  of which evidence    {stats['evidence_characters'] / unit_count:8,.0f}")
    print(f"  CPU s, evidence      {evidence_seconds:8.2f}")
    print(f"  CPU s, requests      {request_seconds:8.2f}  including the cache, the token budget and importing the SDK")
    if latency_seconds:
        min_wall_seconds = stats["requests"] * latency_seconds / concurrency
        ratio = wall_seconds / min_wall_seconds
        print(f"  wall time / minimum  {ratio:8.2f}  requests x latency / concurrency is {min_wall_seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(description="Measure the cost of the LLM step.")
    parser.add_argument("sources", nargs="*", type=Path)
    parser.add_argument("--units", type=int, default=10_000)
    parser.add_argument("--latency", type=float, default=0)
    parser.add_argument("--concurrency", type=int, default=16)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, run_private_postgres(Path(directory, "postgres")) as url:
        schema.migrate_schema(url)
        for source in options.sources or [write_workload(Path(directory, "workload.jsonl"), options.units)]:
            measure_source(source, url, options.latency, options.concurrency)


if __name__ == "__main__":
    main()
