import os
import signal
import stat
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import psycopg
import pytest

from materialize_pipeline.embedded import binaries, postgres
from materialize_pipeline.embedded.file_locks import acquire_lock
from materialize_pipeline.embedded.postgres import get_postgres_url, run_private_postgres
from materialize_pipeline.errors import DiskFullError, PipelineError
from materialize_pipeline.settings import Environment, Settings
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.requirements import require

CLIENT_SCRIPT = """
import sys, psycopg
from pathlib import Path
from materialize_pipeline.embedded.postgres import run_private_postgres
with run_private_postgres(Path(sys.argv[1])) as url:
    print(psycopg.connect(url).execute("SELECT pg_postmaster_start_time()").fetchone(), flush=True)
    sys.stdin.read()
"""


def start_client(directory):
    argv = [sys.executable, "-c", CLIENT_SCRIPT, directory]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def get_postmaster(directory):
    return psutil.Process(int((directory / "data" / "postmaster.pid").read_text().split()[0]))


def fetch_scalar(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


def is_reachable(url):
    with suppress(psycopg.OperationalError):
        return fetch_scalar(url, "SELECT true")


def test_concurrent_clients_share_one_server_that_stops_after_the_last(tmp_path):
    clients = [start_client(tmp_path) for _ in range(4)]
    assert len({client.stdout.readline() for client in clients} - {b""}) == 1
    server = get_postmaster(tmp_path)
    for client in clients:
        assert server.is_running()
        client.communicate()
        assert client.returncode == 0
    assert not server.is_running()


def test_server_stops_when_its_last_client_is_killed(tmp_path):
    with start_client(tmp_path) as client:
        client.stdout.readline()
        server = get_postmaster(tmp_path)
        client.kill()
    wait_until(lambda: not server.is_running())


def test_server_restarts_with_its_data_after_it_or_its_supervisor_is_killed(tmp_path):
    with run_private_postgres(tmp_path) as url:
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE persisted AS SELECT 7 AS value")
        first_server = get_postmaster(tmp_path)
        first_server.send_signal(signal.SIGKILL)
        wait_until(lambda: not first_server.is_running() and is_reachable(url), interval=0.5)
        supervisor = get_postmaster(tmp_path).parent()
        supervisor.kill()
        supervisor.wait()
    orphaned_server = get_postmaster(tmp_path)
    with run_private_postgres(tmp_path) as url:
        assert fetch_scalar(url, "SELECT value FROM persisted") == 7
        assert get_postmaster(tmp_path).pid != orphaned_server.pid
    assert not (tmp_path / "data" / "postmaster.pid").exists()


def test_server_in_a_long_path_with_special_characters_listens_only_on_a_private_socket(tmp_path):
    directory = tmp_path / ('a directory, with 100% "odd" & long name ' * 4).strip()
    with run_private_postgres(directory) as url:
        assert get_postmaster(directory).net_connections("inet") == []
        socket_directory = psycopg.conninfo.conninfo_to_dict(url)["host"]
        assert stat.S_IMODE(os.lstat(socket_directory).st_mode) == 0o700
        assert fetch_scalar(url, "SELECT 1") == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root needs a launcher")
def test_root_runs_postgres_without_user_namespaces(tmp_path, monkeypatch):
    monkeypatch.setattr(binaries, "_UNSHARE_PREFIX", ["false"])
    tmp_path.chmod(0o700)
    with run_private_postgres(tmp_path) as url:
        assert fetch_scalar(url, "SELECT 1") == 1
        assert get_postmaster(tmp_path).uids().effective == binaries.NOBODY_UID
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


def test_client_starts_a_server_after_an_exiting_supervisor_releases_its_lock(tmp_path):
    supervisor_lock = acquire_lock(tmp_path / "keeper.lock")
    threading.Timer(0.2, supervisor_lock.close).start()
    with run_private_postgres(tmp_path) as url:
        assert fetch_scalar(url, "SELECT 1") == 1


def test_initdb_runs_in_the_settings_environment_and_its_failure_is_reported(tmp_path, monkeypatch):
    initdb = tmp_path / "initdb"
    initdb.write_text('#!/bin/sh\necho "$INITDB_MESSAGE" >&2; exit 1\n')
    initdb.chmod(0o755)
    monkeypatch.setattr(postgres, "ensure_binaries", lambda _: tmp_path)
    environment = Environment(variables={"PATH": os.environ["PATH"], "INITDB_MESSAGE": "No space left on device"})
    with pytest.raises(PipelineError, match=r"Could not create the embedded PostgreSQL in .*: No space left on device"):
        get_postgres_url(Settings(environment=environment))


@pytest.mark.slow
@pytest.mark.parametrize("megabytes", [4, 16, 32])
def test_initdb_on_a_full_disk_raises_disk_full_error_and_succeeds_with_more_space(tmp_path, megabytes):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount_result = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", disk])
    require(mount_result.returncode == 0, "needs permission to mount a small file system")
    try:
        with pytest.raises(DiskFullError), run_private_postgres(disk / "postgres"):
            pass
        subprocess.run(["mount", "-o", f"remount,size={postgres.EMPTY_CLUSTER_BYTES}", disk], check=True)
        with run_private_postgres(disk / "postgres") as url:
            assert fetch_scalar(url, "SELECT 1") == 1
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
