"""Times the git source on a real repository, against `git log --numstat`. CPU seconds include git's own.

python -m materialize_pipeline_tests.benchmarks.git REPOSITORY
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from materialize_pipeline.settings import GitSettings, Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.git import GitSource
from materialize_pipeline_tests.benchmarks.process_usage import get_peak_megabytes

FIRST_SYNC_REVISION = "HEAD~20"
"""The second sync reads from here to HEAD."""

UNCHANGED_CHECK_COUNT = 100


def measure_call(function, *arguments, **options):
    """Return the result of the call, its CPU seconds including those of child processes, and its wall seconds."""
    start_cpu, start_wall = sum(os.times()[:4]), time.perf_counter()
    return function(*arguments, **options), sum(os.times()[:4]) - start_cpu, time.perf_counter() - start_wall


def sync_source(source, cursor, stored_ids):
    """Add the ids of the items read to `stored_ids`, and return the new cursor and the item count."""
    item_count = 0
    for batch in source.read(SyncState(cursor, lambda: stored_ids, set)):
        batch_ids = {item.id for item in batch.items}
        stored_ids.update(batch_ids)
        cursor, item_count = batch.cursor, item_count + len(batch_ids)
    return cursor, item_count


def main(path):
    log_command = ["git", "-C", path, "log", "--numstat", FIRST_SYNC_REVISION]
    _, git_cpu, git_wall = measure_call(subprocess.run, log_command, stdout=subprocess.DEVNULL, check=True)
    print(f"git log --numstat: {git_cpu:.1f} CPU s, {git_wall:.1f} s")

    source, stored_ids = GitSource(path, Settings()), set()
    older_source = GitSource(path, Settings(git=GitSettings(branches={source.name: FIRST_SYNC_REVISION})))
    (cursor, item_count), cpu_seconds, wall_seconds = measure_call(sync_source, older_source, "", stored_ids)
    print(
        f"first sync: {item_count:,} items, {cpu_seconds:.1f} CPU s ({cpu_seconds / git_cpu:.2f}x), "
        f"{wall_seconds:.1f} s ({wall_seconds / git_wall:.2f}x)"
    )
    print(f"peak memory, excluding git: {get_peak_megabytes():.0f} MB")

    (cursor, item_count), cpu_seconds, _ = measure_call(sync_source, source, cursor, stored_ids)
    print(f"second sync: {item_count:,} new items, {cpu_seconds:.2f} CPU s")
    results, cpu_seconds, _ = measure_call(lambda: [source.is_unchanged(cursor) for _ in range(UNCHANGED_CHECK_COUNT)])
    assert all(results)
    print(f"nothing changed: {1000 * cpu_seconds / UNCHANGED_CHECK_COUNT:.1f} CPU ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
