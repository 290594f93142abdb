"""The private Postgres server: started on demand, on a Unix socket that only its owner can reach."""

import atexit
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from materialize_pipeline.embedded import supervisor
from materialize_pipeline.embedded.binaries import Launcher, ensure_binaries, select_launcher
from materialize_pipeline.embedded.copies import repair_postgres_files, save_first_options
from materialize_pipeline.embedded.file_locks import acquire_lock, is_locked
from materialize_pipeline.errors import MIN_FREE_DISK_BYTES, DiskFullError, PipelineError
from materialize_pipeline.settings import Environment, Settings

USERNAME = "materialize"
MAX_SOCKET_DIRECTORY_BYTES = 90
EMPTY_CLUSTER_BYTES = 48 << 20
"""An upper bound on what `initdb` writes."""
START_TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.01

# Processes of other releases lock the same files, so the names are fixed.
CLIENTS_LOCK = "users.lock"
"""Shared by the processes that use the server. The supervisor holds it exclusively while it stops the server."""
SUPERVISOR_LOCK = "keeper.lock"
START_LOCK = "start.lock"

_SERVER_SETTINGS = {
    "listen_addresses": "",
    "max_connections": "300",
    "max_wal_size": "256MB",
    "min_wal_size": "32MB",
    "jit": "off",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",  # A failed statement can contain users' text.
}

_urls_by_directory: dict[Path, str] = {}


def get_postgres_url(settings: Settings) -> str:
    """Return the external server's URL, or else the private server's, which then runs until this process exits."""
    if settings.postgres_url:
        return settings.postgres_url
    directory = settings.ensure_directory("postgres")
    if directory not in _urls_by_directory:
        exit_stack = ExitStack()
        atexit.register(exit_stack.close)
        _urls_by_directory[directory] = exit_stack.enter_context(run_private_postgres(directory, settings.environment))
    return _urls_by_directory[directory]


@contextmanager
def run_private_postgres(directory: Path, environment: Environment | None = None) -> Iterator[str]:
    """Start or join the server in `directory`, and yield its URL. It stops when its last client leaves the context."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with acquire_lock(directory / CLIENTS_LOCK, shared=True):
            with acquire_lock(directory / START_LOCK):
                socket_directory = _ensure_socket_directory(directory)
                _ensure_server(directory, socket_directory, environment or Environment())
            yield f"postgresql://{USERNAME}@/postgres?host={quote(str(socket_directory), safe='/')}"
    finally:
        # The last client waits for the shutdown, so that `directory` can be moved or deleted when the command exits.
        while _has_supervisor(directory) and not _has_clients(directory):
            time.sleep(POLL_SECONDS)


def _has_supervisor(directory: Path) -> bool:
    return is_locked(directory / SUPERVISOR_LOCK, exclusively=True)


def _has_clients(directory: Path) -> bool:
    return is_locked(directory / CLIENTS_LOCK) and not is_locked(directory / CLIENTS_LOCK, exclusively=True)


def _ensure_socket_directory(directory: Path) -> Path:
    socket_directory = directory / "socket"
    # A socket's path has a length limit, and Postgres parses commas and quotes in it as list syntax.
    if len(bytes(socket_directory)) > MAX_SOCKET_DIRECTORY_BYTES or not set(str(socket_directory)).isdisjoint(',"'):
        path_digest = hashlib.sha256(bytes(directory)).hexdigest()[:16]
        socket_directory = Path("/tmp") / f"materialize-{os.geteuid()}-{path_digest}"
    socket_directory.mkdir(mode=0o700, exist_ok=True)
    if socket_directory.parent == directory and not socket_directory.is_symlink():
        with suppress(PermissionError):
            socket_directory.chmod(0o700)  # A copy of the home can lose the mode.
    file_status = socket_directory.lstat()
    if file_status.st_uid != os.geteuid() or file_status.st_mode & 0o077:
        raise PipelineError(
            f"{socket_directory} must be a directory that you own, with mode 0700. Delete it and retry."
        )
    return socket_directory


def _ensure_server(directory: Path, socket_directory: Path, environment: Environment) -> None:
    """Start the server unless it has a supervisor, and wait until it accepts connections."""
    for _ in range(round(START_TIMEOUT_SECONDS / POLL_SECONDS)):  # Counts polls, to exclude the installation's time.
        # Check on each poll: a supervisor that has stopped its server holds its lock until it exits.
        if not _has_supervisor(directory):
            _start_supervisor(directory, socket_directory, environment)
        with suppress(FileNotFoundError):
            if _is_listening(socket_directory) and _read_pid_file(directory)[-1:] == ["ready"]:
                return
        if shutil.disk_usage(directory).free < MIN_FREE_DISK_BYTES:
            raise DiskFullError
        time.sleep(POLL_SECONDS)
    log_path = directory / "server.log"
    cause = " ".join(log_path.read_text(errors="replace").splitlines()[-2:])
    raise PipelineError(
        f"The embedded PostgreSQL did not start within {START_TIMEOUT_SECONDS} s: {cause}\nIts log is {log_path}."
    )


def _start_supervisor(directory: Path, socket_directory: Path, environment: Environment) -> None:
    bin_directory, launcher = ensure_binaries(environment), select_launcher(environment)
    data_directory = directory / "data"
    if not data_directory.exists():
        _create_cluster(data_directory, bin_directory, launcher, environment)
    if data_directory.stat().st_uid != launcher.owner_uid:
        for path in (data_directory, *data_directory.rglob("*")):
            os.chown(path, launcher.owner_uid, -1)
    if _is_listening(socket_directory):  # The server's supervisor was killed. Restart it under the new one.
        os.kill(int(_read_pid_file(directory)[0]), signal.SIGINT)
        while _is_listening(socket_directory):
            time.sleep(POLL_SECONDS)
    save_first_options(data_directory)
    repair_postgres_files(data_directory, socket_directory)
    server_settings = _SERVER_SETTINGS | {"unix_socket_directories": f'"{socket_directory}"'}
    server_argv = [*launcher.argv_prefix, str(bin_directory / "postgres"), "-D", str(data_directory)]
    server_argv += [f"--{name}={value}" for name, value in server_settings.items()]
    with acquire_lock(directory / SUPERVISOR_LOCK) as lock_file, (directory / "server.log").open("wb") as log_file:
        subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, directory / CLIENTS_LOCK, *server_argv],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            cwd="/",
            env={"PATH": environment.variables.get("PATH", os.defpath), "LC_ALL": "C"},
            pass_fds=[lock_file.fileno()],
            start_new_session=True,
        )


def _create_cluster(data_directory: Path, bin_directory: Path, launcher: Launcher, environment: Environment) -> None:
    """Run `initdb` in a staging directory and rename it, so that `data_directory` is never incomplete."""
    directory = data_directory.parent
    for stale_directory in directory.glob("new-*"):
        shutil.rmtree(stale_directory, ignore_errors=True)
    staging_directory = directory / f"new-{os.getpid()}"
    staging_directory.mkdir(mode=0o700)
    os.chown(staging_directory, launcher.owner_uid, -1)
    options = ["--username", USERNAME, "--auth", "trust", "--encoding", "UTF8", "--locale", "C"]
    argv = [*launcher.argv_prefix, str(bin_directory / "initdb"), *options, str(staging_directory)]
    result = subprocess.run(argv, cwd="/", env=environment.variables, capture_output=True, text=True)
    if result.returncode:
        # A failed `initdb` deletes what it wrote, so the test is whether a whole cluster would fit.
        if shutil.disk_usage(directory).free < EMPTY_CLUSTER_BYTES:
            raise DiskFullError
        raise PipelineError(f"Could not create the embedded PostgreSQL in {directory}: {result.stderr.strip()}")
    staging_directory.rename(data_directory)


def _read_pid_file(directory: Path) -> list[str]:
    """Return the fields of postmaster.pid. The first is the server's pid, and the last is its status."""
    return (directory / "data" / "postmaster.pid").read_text().split()


def _is_listening(socket_directory: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(socket_directory / ".s.PGSQL.5432")) == 0
