"""Measures commands, each in a process of its own, against a private Postgres server and the stand-in LLM."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.request import urlopen

import psutil
import psycopg

from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline_tests.benchmarks import count_statements
from materialize_pipeline_tests.benchmarks.process_usage import MAXRSS_PER_MEGABYTE
from materialize_pipeline_tests.fakes.llm import LlmServer
from materialize_pipeline_tests.support.project import COMMAND

COLUMNS = ("wall s", "CPU s", "peak MB", "PG CPU s", "PG stmts", "CH stmts", "requests", "chars/unit")
RUN_ARGUMENTS = ("run", "--model", "stand-in")


class ServerUsage(NamedTuple):
    postgres_cpu_seconds: float = 0
    postgres_statement_count: int = 0
    llm_request_count: int = 0
    llm_character_count: int = 0
    llm_unit_count: int = 0


class Measurement(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    stdout: str
    stderr: str
    server_usage: ServerUsage = ServerUsage()


def measure_process(command, directory, variables=()):
    """Run `command` with `variables` in place of the caller's own settings, and assert that it succeeds."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MATERIALIZE", "OPENAI"))}
    environment.update(variables)
    with tempfile.TemporaryFile("w+") as stdout_file, tempfile.TemporaryFile("w+") as stderr_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=directory, env=environment, stdout=stdout_file, stderr=stderr_file
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
        stdout_file.seek(0)
        stderr_file.seek(0)
        stdout, stderr = stdout_file.read(), stderr_file.read()
    assert process.returncode == 0, f"{process.args} failed:\n{stderr}"
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Measurement(wall_seconds, cpu_seconds, usage.ru_maxrss / MAXRSS_PER_MEGABYTE, stdout, stderr)


def get_tree_cpu_seconds(pid):
    """Return the CPU seconds of a process and its descendants, including those that have exited."""
    root_process, cpu_seconds = psutil.Process(pid), 0
    for process in (root_process, *root_process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            cpu_seconds += sum(process.cpu_times()[:4])
    return cpu_seconds


def get_postgres_cpu_seconds(connection):
    return get_tree_cpu_seconds(psutil.Process(connection.info.backend_pid).ppid())


@contextmanager
def run_llm_server(latency_seconds):
    """Yield the URL of a stand-in LLM. It has a process of its own, so that its CPU time is not measured."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("spawn").Process(target=_serve_llm, args=(latency_seconds, sender))
    with sender:
        process.start()
    try:
        yield receiver.recv()
    finally:
        process.kill()
        process.join()


def _serve_llm(latency_seconds, url_sender):
    with LlmServer(latency=latency_seconds) as server:
        url_sender.send(server.url)
        multiprocessing.parent_process().join()


def fetch_llm_stats(llm_url):
    with urlopen(f"{llm_url}/stats") as response:
        return json.load(response)


class Harness:
    """Runs commands in `directory`, and measures what they and the servers use."""

    def __init__(self, directory, postgres_url, llm_url):
        self.directory, self._postgres_url, self._llm_url = directory, postgres_url, llm_url

    def measure_command(self, *command):
        variables = {"MATERIALIZE_POSTGRES_URL": self._postgres_url, "OPENAI_BASE_URL": self._llm_url}
        initial_usage = self._read_server_usage()
        measurement = measure_process(command, self.directory, variables)
        usage = (end - start for start, end in zip(initial_usage, self._read_server_usage(), strict=True))
        return measurement._replace(server_usage=ServerUsage(*usage))

    def run_cli(self, *arguments):
        """Return the standard output of a command, and print no row."""
        return self.measure_command(*COMMAND, *arguments).stdout

    def report_cli(self, label, *arguments):
        return self.report_module(label, "materialize_pipeline", *arguments)

    def report_module(self, label, module_name, *arguments):
        """Measure `python -m module_name`, print its row, and return the measurement."""
        measurement = self.measure_command(sys.executable, "-m", count_statements.__name__, module_name, *arguments)
        usage, clickhouse_statement_count = measurement.server_usage, int(measurement.stderr.split()[-1])
        characters_per_unit = usage.llm_character_count // max(usage.llm_unit_count, 1)
        counts = usage.postgres_statement_count, clickhouse_statement_count, usage.llm_request_count
        cells = f"{usage.postgres_cpu_seconds:.2f}", *(f"{count:,}" for count in (*counts, characters_per_unit))
        print_row(label, measurement, *cells)
        return measurement

    def _read_server_usage(self):
        query = """SELECT coalesce(sum(calls), 0)::int
            FROM pg_stat_statements WHERE query !~ 'pg_stat_statements|^(BEGIN|COMMIT)'"""
        with psycopg.connect(self._postgres_url) as connection:
            (statement_count,) = connection.execute(query).fetchone()
            cpu_seconds = get_postgres_cpu_seconds(connection)
        stats = fetch_llm_stats(self._llm_url)
        return ServerUsage(cpu_seconds, statement_count, stats["requests"], stats["characters"], stats["units"])


@contextmanager
def open_harness(directory, latency_seconds=0):
    """Yield a harness with empty stores. `directory` is created, and deleted on exit."""
    with run_private_postgres(directory / "postgres") as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ALTER SYSTEM SET shared_preload_libraries = 'pg_stat_statements'")
        connection.execute("CREATE EXTENSION pg_stat_statements")
    # The library is loaded only by a restart.
    with run_private_postgres(directory / "postgres") as url, run_llm_server(latency_seconds) as llm_url:
        yield Harness(directory, url, llm_url)
    shutil.rmtree(directory)


def print_header():
    print(f"{'':44}" + "".join(f"{column:>11}" for column in COLUMNS))


def print_row(label, measurement, *extra_cells):
    cells = f"{measurement.wall_seconds:.2f}", f"{measurement.cpu_seconds:.2f}", f"{measurement.peak_megabytes:,.0f}"
    print(f"  {label:42}" + "".join(f"{cell:>11}" for cell in (*cells, *extra_cells)), flush=True)
