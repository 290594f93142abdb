"""Multiple processes on one cache. The tests run this module as their worker process."""

import asyncio
import json
import random
import subprocess
import sys
from collections import Counter
from datetime import timedelta

from materialize_pipeline.cache import PostgresCache, cached_step
from materialize_pipeline.cache.postgres import writes
from materialize_pipeline_tests.support.cache import make_bucket_id, make_document

BUCKETS = [make_bucket_id(index) for index in range(12)]
# Non-empty document lists that overlap in different orders, to provoke lock-order conflicts.
BUCKET_CONTENTS = [
    [make_document(index, source_id=str(index % 7)) for index in random.Random(seed).sample(range(20), 6)]
    for seed in range(10)
]


async def run_random_operations(url, seed):
    writes.MAX_STATEMENT_ROWS = 8
    rng, outcome_counts = random.Random(seed), Counter()

    async def run_client(cache):
        for _ in range(60):
            buckets, draw = rng.sample(BUCKETS, 4), rng.random()
            if draw < 0.4:
                await cache.put_documents_many({bucket: rng.choice(BUCKET_CONTENTS) for bucket in buckets})
            elif draw < 0.45:
                await cache.delete_by_source(str(rng.randrange(7)))
            elif draw < 0.5:
                await cache.delete_buckets(buckets)
            elif draw < 0.55:
                await cache.gc(timedelta(milliseconds=rng.randrange(30)))
            for documents in await asyncio.gather(*map(cache.get_documents, buckets)):
                outcome = "miss" if documents is None else "hit" if documents in BUCKET_CONTENTS else "corrupt"
                outcome_counts[outcome] += 1

    async with PostgresCache(url, touch_granularity=timedelta(0)) as cache:
        await asyncio.gather(*(run_client(cache) for _ in range(3)))
    print(json.dumps(outcome_counts))


async def run_infinite_step(url, _):
    async def compute_documents(index):
        print(index, flush=True)
        return [make_document(index)]

    async with PostgresCache(url) as cache:
        async for _ in cached_step(cache, "step", {}, range(10**9), compute_documents, key=str, concurrency=4):
            pass


def start_worker(entry_point, url, seed=0):
    return subprocess.Popen(
        [sys.executable, "-m", __name__, entry_point.__name__, url, str(seed)], stdout=subprocess.PIPE
    )


def test_four_processes_do_not_deadlock_and_read_only_complete_buckets(url, run_sql):
    processes = [start_worker(run_random_operations, url, seed) for seed in range(4)]
    select_dangling_members = (
        "SELECT 1 FROM buckets, unnest(members) AS member WHERE member NOT IN (SELECT digest FROM entities)"
    )
    select_installed_tables = "SELECT 1 FROM pg_tables WHERE schemaname = 'materialize_cache' HAVING count(*) = 2"
    while any(process.poll() is None for process in processes):
        run_sql("SELECT pg_sleep(0.005)")
        assert not (run_sql(select_installed_tables) and run_sql(select_dangling_members))

    # A deadlock is not retried, so it would cause a non-zero exit status.
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    assert [set(json.loads(output)) for output in outputs] == [{"hit", "miss"}] * 4


async def test_a_killed_step_loses_at_most_one_result_per_worker(cache, url):
    with start_worker(run_infinite_step, url) as process:
        output_lines = [process.stdout.readline() for _ in range(300)]
        process.kill()
        output_lines += process.stdout.readlines()
    results = await cache.get_documents_many([make_bucket_id(int(line)) for line in output_lines if line.strip()])
    assert len(results) >= 300
    assert results.count(None) <= 4


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3])))
