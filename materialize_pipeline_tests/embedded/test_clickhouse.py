import subprocess
import sys
import threading

import pytest

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.embedded.file_locks import acquire_lock
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings
from materialize_pipeline.warehouse.client import MAX_PARTS
from materialize_pipeline.warehouse.schema import open_warehouse
from materialize_pipeline.warehouse.state import Registration

WRITER_SCRIPT = """
import sys
from materialize_pipeline.settings import Settings
from materialize_pipeline.warehouse.schema import open_warehouse
warehouse = open_warehouse(Settings(home=sys.argv[1]))
for index in range(20):
    warehouse.execute("INSERT INTO state SELECT %(key)s, 'written'", key=f"{sys.argv[2]} {index}")
"""


def test_idle_holder_releases_the_lease_to_waiting_processes(tmp_path, monkeypatch):
    monkeypatch.setattr("materialize_pipeline.embedded.clickhouse.IDLE_TIMEOUT_SECONDS", 10_000)
    warehouse = open_warehouse(Settings(home=str(tmp_path)))
    writers = [subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, tmp_path, name]) for name in "abc"]
    assert [writer.wait(120) for writer in writers] == [0, 0, 0]
    assert warehouse.fetch_scalar(int, "SELECT count() FROM state FINAL WHERE value = 'written'") == 60


def test_next_holder_waits_for_the_engine_lock_of_an_exiting_process(tmp_path):
    warehouse = open_warehouse(Settings(home=str(tmp_path)))
    release_engine()
    threading.Timer(1, acquire_lock(tmp_path / "clickhouse" / "data" / "status").close).start()
    assert warehouse.fetch_scalar(int, "SELECT 1") == 1


def test_one_process_can_use_two_homes(tmp_path):
    first, second = (open_warehouse(Settings(home=str(tmp_path / name))) for name in ("a b", "c%20d=é"))
    Registration(1).write(first)
    Registration(2).write(second)
    assert (Registration.read(first).revision, Registration.read(second).revision) == (1, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a b", "c%20d=é"]


def test_part_count_stays_bounded_over_short_leases(tmp_path):
    warehouse = open_warehouse(Settings(home=str(tmp_path)))
    for revision in range(5 * MAX_PARTS):
        Registration(revision).write(warehouse)
        release_engine()
    assert len(list(tmp_path.rglob("all_*"))) <= MAX_PARTS + 1


def test_home_path_with_a_question_mark_is_refused(tmp_path):
    with pytest.raises(InputError, match="MATERIALIZE_HOME"):
        open_warehouse(Settings(home=str(tmp_path / "a?b")))
    assert [path.name for path in tmp_path.iterdir()] == ["a?b"]
