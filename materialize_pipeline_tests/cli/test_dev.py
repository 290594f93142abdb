import socket

from materialize_pipeline_tests.support.project import Project


def test_port_in_use_is_reported_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stderr = Project(tmp_path).run_cli("dev", "--port", listener.getsockname()[1], status=2).stderr
    assert stderr.endswith("Address already in use. Name another with --port.\n")
