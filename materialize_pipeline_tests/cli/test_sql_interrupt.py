import signal

from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import Project


def test_waiting_command_names_the_holder_and_ctrl_c_cancels_its_query(tmp_path):
    project, lock_path = Project(tmp_path), tmp_path / ".materialize" / "clickhouse" / "lease.lock"
    project.run_cli("sql", "SELECT 1")
    with project.start_cli(
        "sql", "SELECT max(sleepEachRow(0.1)) FROM system.numbers SETTINGS max_block_size = 1"
    ) as holder:
        try:
            wait_until(lambda: f"process {holder.pid} " in lock_path.read_text())
            with project.start_cli("sql", "SELECT 42", "--format", "csv") as waiter:
                try:
                    assert f"process {holder.pid} (`materialize_pipeline sql`)" in waiter.stderr.readline()
                    holder.send_signal(signal.SIGINT)
                    assert holder.wait(30) == 130
                    assert waiter.communicate(timeout=60)[0].split() == ['"42"', "42"]
                finally:
                    waiter.kill()
        finally:
            holder.kill()
