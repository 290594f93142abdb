"""A full disk, and disk usage over many syncs. `SYNC_ROUNDS=1000` runs a long series."""

import os
import shutil
import subprocess
from typing import NamedTuple

import pytest

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.warehouse.client import MAX_PARTS
from materialize_pipeline.warehouse.tables import TABLES
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit, make_fixes, make_issue
from materialize_pipeline_tests.support.requirements import require

pytestmark = pytest.mark.slow


@pytest.fixture
def small_disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=150m", "tmpfs", mount_point]
    result = subprocess.run(command, capture_output=True, text=True)
    require(result.returncode == 0, f"Cannot mount a tmpfs: {result.stderr.strip()}")
    yield mount_point
    release_engine()
    subprocess.run(["umount", "--lazy", mount_point], check=True)


@pytest.mark.parametrize("free_kilobytes", [0, 300, 1500, 4000])
def test_full_disk_gives_a_clear_error_and_loses_nothing(small_disk, tmp_path, llm, monkeypatch, free_kilobytes):
    project = Project(tmp_path, MATERIALIZE_HOME=str(small_disk / "home")).enter(monkeypatch)
    project.run_cli("run", project.write(*make_fixes(50)), "--model=m")
    padding_file = small_disk / "padding"
    padding_file.write_bytes(bytes(shutil.disk_usage(small_disk).free - 1024 * free_kilobytes))
    stderr = project.run_cli("run", project.write(*make_fixes(3000)), "--model=m", "--concurrency=2", status=1).stderr
    assert stderr.splitlines()[-1].startswith("Error: The disk is full")
    padding_file.unlink()
    assert project.fetch_scalar("SELECT count() FROM work_unit_investments WHERE status = 'ok'") >= 50
    project.run_cli("run", "--model=m")
    assert project.count_statuses() == {"ok": 3000}
    assert llm.billed_unit_count <= 3000 + 2 * 6  # Two requests of six units were in flight.


class DiskUsage(NamedTuple):
    clickhouse_part_count: int
    postgres_row_count: int
    home_bytes: int
    postgres_bytes: int


def measure_disk_usage(project):
    files = [path for path in (project.directory / ".materialize").rglob("*") if path.is_file()]
    with project.stores.connect() as connection:
        tables = "materialize_dagster.event_logs", "materialize.checkpoints"
        row_count = sum(connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables)
        (postgres_bytes,) = connection.execute("SELECT pg_database_size(current_database())").fetchone()
    part_count = sum(path.name == "count.txt" for path in files)  # Each ClickHouse part has one.
    return DiskUsage(part_count, row_count, sum(path.stat().st_size for path in files), postgres_bytes)


def compute_peak_usage(samples):
    return DiskUsage(*map(max, zip(*samples, strict=True)))


@pytest.mark.timeout(7200)
def test_many_small_syncs_leave_disk_usage_bounded(project, capsys):
    round_count = int(os.environ.get("SYNC_ROUNDS", "120"))
    project.configure(f"[dagster]\nhistory_runs = {round_count // 2}")
    samples = []
    for index in range(round_count):
        edited_commit = make_commit(f"PAY-1 fix, try {index}", name="x")
        source = project.write(*make_fixes(20), make_issue("PAY-1", "Refunds"), edited_commit)
        (Pipeline().sync if index % 3 else Pipeline().run)([source])
        release_engine()
        samples.append(measure_disk_usage(project))
    first_half = compute_peak_usage(samples[: round_count // 2])
    second_half = compute_peak_usage(samples[round_count // 2 :])
    with capsys.disabled():
        print(f"\nPeak in the first half: {first_half}\nPeak in the second half: {second_half}")
    assert second_half.clickhouse_part_count <= len(TABLES) * (MAX_PARTS + 1)
    assert second_half.postgres_row_count <= 1.2 * first_half.postgres_row_count
    assert second_half.home_bytes < 10_000_000
