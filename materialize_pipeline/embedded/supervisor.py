"""Runs Postgres while any process holds a shared lock on CLIENTS_LOCK: `supervisor.py CLIENTS_LOCK COMMAND...`

As a separate process, it stops the server even when the last client is killed, and it reaps and restarts a crashed
server. It runs as a script in isolated mode, so it can import only the standard library.
"""

import fcntl
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

POLL_SECONDS = 0.2
START_FAILURE_STATUS = 1
RESTART_DELAY_SECONDS = 1


def supervise_server(clients_lock: Path, server_argv: list[str]) -> None:
    lock_file = clients_lock.open("ab")  # Open until this process exits, so that a new client waits for the shutdown.
    # This thread ends when the last client has released its shared lock.
    lock_waiter = threading.Thread(target=fcntl.flock, args=(lock_file, fcntl.LOCK_EX), daemon=True)
    lock_waiter.start()
    while lock_waiter.is_alive():
        server = subprocess.Popen(server_argv)
        while lock_waiter.is_alive() and server.poll() is None:
            lock_waiter.join(POLL_SECONDS)
        if stop_server(server) == START_FAILURE_STATUS:
            lock_waiter.join(RESTART_DELAY_SECONDS)


def stop_server(server: subprocess.Popen[bytes]) -> int:
    """Send SIGINT until `server` exits, and return its status.

    A server that is still starting can inherit an ignored SIGINT, as from `command &` in a script, and drop the signal.
    """
    while True:
        server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            return server.wait(POLL_SECONDS)


if __name__ == "__main__":
    supervise_server(Path(sys.argv[1]), sys.argv[2:])
