import subprocess
import sys

from materialize_pipeline.embedded import supervisor
from materialize_pipeline.embedded.file_locks import acquire_lock
from materialize_pipeline_tests.support.polling import wait_until

# Like Postgres, it installs its handler only after it has started: here, after it has dropped one SIGINT.
SERVER_SCRIPT = """
import pathlib, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_DFL))
pathlib.Path(sys.argv[1]).touch()
time.sleep(60)
"""


def test_server_that_drops_a_signal_while_it_starts_is_still_stopped(tmp_path):
    lock_path, started_path = tmp_path / "clients.lock", tmp_path / "started"
    with acquire_lock(lock_path, shared=True):
        server_argv = [sys.executable, "-c", SERVER_SCRIPT, started_path]
        process = subprocess.Popen([sys.executable, supervisor.__file__, lock_path, *server_argv])
        wait_until(started_path.exists)
    assert process.wait(30) == 0
