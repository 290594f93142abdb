"""A stand-in for a ClickHouse server, which serves chDB over HTTP to test the client's HTTP path.

    python -m materialize_pipeline_tests.fakes.clickhouse DATA_DIRECTORY

It prints its URL. As on a real server, each request has its own session, and requests run concurrently.
"""

import argparse
import base64
import re
import signal
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.binding import format_query_value, quote_identifier

from materialize_pipeline_tests.fakes.http import HttpFake, HttpResponse

USERNAME, PASSWORD = "analyst", "ch-secret-7431"

_AUTHORIZATION = f"Basic {base64.b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}"
_PROTOCOL_PARAMETERS = {"query", "query_id", "session_id", "database", "wait_end_of_query", "client_protocol_version"}
"""All other URL parameters are ClickHouse settings."""


@contextmanager
def run_clickhouse_server(data_directory):
    """Yield the URL of a server in a subprocess. It needs one because chDB opens only one directory per process."""
    argv = [sys.executable, "-m", __name__, data_directory]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the ClickHouse stand-in exited before printing its URL"
            yield url
        finally:
            process.kill()


@contextmanager
def create_clickhouse_database(server_url):
    """Yield the URL of an empty database, and drop it afterwards."""
    name = f"test_{uuid.uuid4().hex}"
    with clickhouse_connect.get_client(dsn=server_url, interface=urlsplit(server_url).scheme) as admin_client:
        admin_client.command(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            admin_client.command(f"DROP DATABASE {name}")


class ClickHouseFake(HttpFake):
    def __init__(self, open_session):
        super().__init__()
        self._open_session = open_session
        self.url = f"http://{USERNAME}:{PASSWORD}@127.0.0.1:{self.port}"

    def handle(self, request):
        if request.headers["Authorization"] != _AUTHORIZATION:
            return _build_error_response("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        parameters = dict(parse_qsl(urlsplit(request.path).query))
        statement = f"{parameters.get('query', '')}\n{request.body.decode()}".strip()
        try:
            return HttpResponse(self._execute_statement(statement, parameters))
        except RuntimeError as error:
            return _build_error_response(str(error))

    def _execute_statement(self, statement, parameters):
        format_match = re.search(r"\sFORMAT (\w+)$", statement[-100:])
        settings = {name: value for name, value in parameters.items() if name not in _PROTOCOL_PARAMETERS}
        assignments = ", ".join(f"{name} = {format_query_value(value)}" for name, value in settings.items())
        with closing(self._open_session()) as session:
            session.query(f"USE {quote_identifier(parameters.get('database', 'default'))}")
            if assignments:
                session.query(f"SET {assignments}")
            return session.query(statement, format_match[1] if format_match else "TabSeparated").bytes() or b""


def _build_error_response(error_message):
    code_match = re.search(r"Code: (\d+)", error_message)
    return HttpResponse(
        error_message.encode(), 400, {"X-ClickHouse-Exception-Code": code_match[1] if code_match else 0}
    )


def main():
    import chdb

    parser = argparse.ArgumentParser(description="Serve chDB over HTTP on loopback.")
    parser.add_argument("data_directory")
    data_directory = parser.parse_args().data_directory
    # The first connection keeps the engine running between requests.
    with closing(chdb.connect(data_directory)), ClickHouseFake(lambda: chdb.connect(data_directory)) as server:
        print(server.url, flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()


if __name__ == "__main__":
    main()
