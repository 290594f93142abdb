"""Compares the cache with two common designs: `python -m materialize_pipeline_tests.benchmarks.cache`.

The baselines use the cache's tables and decoder, a warm pool with a connection for each caller, prepared statements and
index lookups. Rounds are interleaved, and each time is that of the fastest round. Exits with 1 if a target is missed.
"""

import asyncio
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import click
import psycopg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from materialize_pipeline.cache import PostgresCache, cached_batch_step, cached_step
from materialize_pipeline.cache.postgres.codec import decode_documents
from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline_tests.support.cache import make_bucket_id, make_document, record_statements

READ_COUNT = 1_024
CALLER_COUNT = 8
MAX_CACHED_STEP_STATEMENTS = 8


class Comparison(NamedTuple):
    design: str
    baseline: str
    min_speedup: int | None = None


COMPARISONS = [
    Comparison("cache", "timer-coalesced", min_speedup=5),
    Comparison("cache, touching every row", "timer-coalesced"),
    Comparison("cache", "per-item"),
    Comparison("cache, touching every row", "per-item"),
    Comparison("cache, one caller", "per-item, one caller", min_speedup=5),
    Comparison("cache, one caller, touching every row", "per-item, one caller"),
]


class PerItemReader:
    """Three statements in a transaction: select the bucket, select its documents, update their access times."""

    SELECT_MEMBERS = sa.text("SELECT members FROM materialize_cache.buckets WHERE bucket = :id AND kind = 'document'")
    SELECT_ENTITIES = sa.text(
        "SELECT digest, body, vector FROM materialize_cache.entities WHERE digest = ANY(:members)"
    )
    TOUCH_ENTITIES = sa.text("UPDATE materialize_cache.entities SET last_accessed = now() WHERE digest = ANY(:members)")

    def __init__(self, engine):
        self.engine = engine

    async def get_documents(self, bucket):
        async with self.engine.begin() as connection:
            members = (await connection.execute(self.SELECT_MEMBERS, {"id": bucket})).scalar_one()
            rows = {row[0]: row[1:] for row in await connection.execute(self.SELECT_ENTITIES, {"members": members})}
            await connection.execute(self.TOUCH_ENTITIES, {"members": members})
        return decode_documents([rows[member] for member in members])


class TimerCoalescedReader:
    """Collects reads for 1 ms, then fetches the payloads with one `UPDATE ... RETURNING` in a transaction."""

    TOUCH_AND_SELECT = sa.text("""
        WITH requested AS (
            SELECT bucket, member, position
            FROM materialize_cache.buckets, unnest(members) WITH ORDINALITY m (member, position)
            WHERE bucket = ANY(:buckets) AND kind = 'document'
        ), touched AS (
            UPDATE materialize_cache.entities SET last_accessed = now()
            WHERE digest = ANY(ARRAY(SELECT member FROM requested)) RETURNING digest, body, vector
        )
        SELECT bucket, body, vector FROM requested JOIN touched ON digest = member ORDER BY position""")

    def __init__(self, engine):
        self.engine, self.pending_futures = engine, {}

    async def get_documents(self, bucket):
        if not self.pending_futures:
            self.flush_task = asyncio.create_task(self.flush_reads())
        return await self.pending_futures.setdefault(bucket, asyncio.get_running_loop().create_future())

    async def flush_reads(self):
        await asyncio.sleep(0.001)
        futures, self.pending_futures, entities_by_bucket = self.pending_futures, {}, {}
        async with self.engine.begin() as connection:
            for bucket, body, vector in await connection.execute(self.TOUCH_AND_SELECT, {"buckets": list(futures)}):
                entities_by_bucket.setdefault(bucket, []).append((body, vector))
        for bucket, future in futures.items():
            future.set_result(decode_documents(entities_by_bucket.get(bucket)))


def generate_documents(key):
    rng = random.Random(key)
    return [make_document(key, {"text": rng.randbytes(100).hex()}, str(key), vector=[rng.random() for _ in range(32)])]


async def read_concurrently(reader, buckets):
    results = []
    for batch in batched(buckets, CALLER_COUNT, strict=False):
        results += await asyncio.gather(*map(reader.get_documents, batch))
    return results


async def read_sequentially(reader, buckets):
    return [await reader.get_documents(bucket) for bucket in buckets]


def build_designs(cache, touching_cache, engine, keys):
    """Return a function that reads all of `keys`, by design name."""
    buckets = [make_bucket_id(key) for key in keys]

    async def read_through_step():
        return [result.documents async for result in cached_step(cache, "step", {}, keys, None, key=str)]

    return {
        "per-item": lambda: read_concurrently(PerItemReader(engine), buckets),
        "timer-coalesced": lambda: read_concurrently(TimerCoalescedReader(engine), buckets),
        "cache": lambda: read_concurrently(cache, buckets),
        "cache, touching every row": lambda: read_concurrently(touching_cache, buckets),
        "per-item, one caller": lambda: read_sequentially(PerItemReader(engine), buckets),
        "cache, one caller": lambda: read_sequentially(cache, buckets),
        "cache, one caller, touching every row": lambda: read_sequentially(touching_cache, buckets),
        "cached_step": read_through_step,
    }


async def compare_designs(designs, keys, round_count):
    """Print each design's statement count and time, and the speedups. Return whether every target was met."""
    expected_results = [generate_documents(key) for key in keys]
    statement_counts, best_seconds = {}, dict.fromkeys(designs, float("inf"))
    for name, read_buckets in designs.items():
        with record_statements() as statements:
            assert await read_buckets() == expected_results, name
        statement_counts[name] = len(statements)
    for _ in range(round_count):
        for name, read_buckets in designs.items():
            start_time = time.perf_counter()
            await read_buckets()
            best_seconds[name] = min(best_seconds[name], time.perf_counter() - start_time)
    for name in designs:
        print(f"  {name:<40} {statement_counts[name]:>6,} statements {best_seconds[name]:>8.3f} s")

    print("  Speedup (baseline time / cache time)")
    targets_met = []
    for design, baseline, min_speedup in COMPARISONS:
        speedup = best_seconds[baseline] / best_seconds[design]
        line = f"  {speedup:6.1f}x  [{design}] over [{baseline}]"
        if min_speedup is not None:
            targets_met.append(speedup >= min_speedup)
            line += f"  target {min_speedup}x: {format_verdict(targets_met[-1])}"
        print(line)
    targets_met.append(statement_counts["cached_step"] <= MAX_CACHED_STEP_STATEMENTS)
    print(f"  cached_step in at most {MAX_CACHED_STEP_STATEMENTS} statements: {format_verdict(targets_met[-1])}")
    return all(targets_met)


def format_verdict(is_met):
    return "met" if is_met else "MISSED"


@contextmanager
def print_timing(label):
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    with record_statements() as statements:
        yield
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(f"  {label:<52} {len(statements):>6,} statements {wall_seconds:>7.2f} s {cpu_seconds:>6.2f} s of client CPU")


async def compute_answers(keys):
    await asyncio.sleep(0)
    for key in keys:
        yield key, [make_document(key, {"mix": {"quality.bugfix": 0.7, "maintenance.debt": 0.3}, "cited": [0, 2]}, key)]


async def measure_writes(cache):
    print("Writes and deletions")
    for concurrency in (16, 1):
        keys = [f"{concurrency}-{index}" for index in range(10_000)]
        with print_timing(f"10,000 misses in groups of 6, concurrency {concurrency}"):
            async for _ in cached_batch_step(
                cache, "llm", {}, keys, compute_answers, key=str, group_size=6, concurrency=concurrency
            ):
                pass
    documents = [make_document(index, {"text": f"document {index}"}, "large") for index in range(100_000)]
    with print_timing("write 100,000 documents to one bucket"):
        await cache.put_documents(make_bucket_id("large"), documents)
    with print_timing("read that bucket"):
        await cache.get_documents(make_bucket_id("large"))
    with print_timing("delete its source"):
        await cache.delete_by_source("large")
    with print_timing("gc with nothing to delete"):
        await cache.gc(timedelta(days=1))
    with print_timing("clear a step of 100,000 buckets"):
        await cache.clear("step")


async def run_benchmark(url, round_count):
    """Return whether every target was met."""
    engine = create_async_engine(
        "postgresql+psycopg://",
        async_creator=lambda: psycopg.AsyncConnection.connect(url, options="-c enable_seqscan=off"),
        pool_size=CALLER_COUNT,
    )
    all_targets_met, stored_count = True, 0
    async with PostgresCache(url) as cache, PostgresCache(url, touch_granularity=timedelta(0)) as touching_cache:
        for bucket_count in (READ_COUNT, 100_000):
            new_keys, stored_count = range(stored_count, bucket_count), bucket_count
            await cache.put_documents_many({make_bucket_id(key): generate_documents(key) for key in new_keys})
            # Otherwise autovacuum and the checkpointer would run during the timed rounds.
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
                connection.execute("CHECKPOINT")
            keys = random.Random(0).sample(range(bucket_count), READ_COUNT)
            print(f"Reading {READ_COUNT:,} of {bucket_count:,} buckets, with {CALLER_COUNT} concurrent callers")
            designs = build_designs(cache, touching_cache, engine, keys)
            all_targets_met &= await compare_designs(designs, keys, round_count)
        await measure_writes(cache)
    await engine.dispose()
    return all_targets_met


@click.command(help=__doc__)
@click.option("--rounds", "round_count", default=7, type=click.IntRange(1))
def main(round_count):
    with tempfile.TemporaryDirectory() as directory, run_private_postgres(Path(directory)) as url:
        all_targets_met = asyncio.run(run_benchmark(url, round_count))
    print("All targets were met." if all_targets_met else "A target was missed.")
    sys.exit(not all_targets_met)


if __name__ == "__main__":
    main()
