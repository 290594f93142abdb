"""The installed product, outside the checkout and under a long path with spaces, as root and as an ordinary user."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.release import CHECKOUT
from materialize_pipeline_tests.support.repository import Repository
from materialize_pipeline_tests.support.requirements import require

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

UNPRIVILEGED_UID = 4242
BASE_PYTHON = Path(sys.executable).resolve()
"""The interpreter behind the tests' virtual environment. The default `python3` may be an unsupported version."""


@pytest.fixture
def public_directory():
    """A directory that other users can read, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


def install_package(directory, requirement, *pip_options):
    """Install `requirement` into a new virtual environment, and return the path of the executable."""
    venv_directory = directory / "venv"
    subprocess.run(["uv", "venv", "-q", "--python", BASE_PYTHON, venv_directory], check=True)
    options = ["-q", "--compile-bytecode", "--python", venv_directory, *pip_options]
    subprocess.run(["uv", "pip", "install", *options, requirement], check=True)
    return venv_directory / "bin" / "materialize-pipeline"


def create_repository(parent_directory):
    directory = parent_directory / ("a long directory name with spaces " * 4).strip()
    Repository(directory).commit("feat: add checkout", {"a.py": "1\n"})
    return directory


def is_serving_assets(port):
    with (
        suppress(OSError),
        urlopen(f"http://127.0.0.1:{port}/graphql?query={{assetNodes{{assetKey{{path}}}}}}") as response,
    ):
        return b"work_unit_investments" in response.read()


def assert_run_report_and_dev_work(executable, repository, **popen_options):
    popen_options |= {"cwd": repository, "text": True}
    assert "feature" in subprocess.check_output([executable, "run", "."], **popen_options).lower()
    subprocess.run([executable, "report", "-o", "mix.html"], check=True, **popen_options)
    assert "Chart.js" in (repository / "mix.html").read_text()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen([executable, "dev", "--port", str(port)], **popen_options) as process:
        try:
            wait_until(lambda: is_serving_assets(port), interval=0.5)
        finally:
            process.terminate()
    wait_until(lambda: not (repository / ".materialize" / "postgres" / "data" / "postmaster.pid").exists())


def test_wheel_works_outside_the_checkout(public_directory):
    build_options = ["-q", "--wheel", "--python", BASE_PYTHON, "--out-dir", public_directory]
    subprocess.run(["uv", "build", *build_options, CHECKOUT], check=True)
    [wheel] = public_directory.glob("*.whl")
    executable = install_package(public_directory, wheel, "--constraints", CHECKOUT / ".ci" / "constraints.txt")
    assert_run_report_and_dev_work(executable, create_repository(public_directory))


def test_git_url_works_for_an_ordinary_user(public_directory):
    repository, popen_options = create_repository(public_directory), {}
    if os.geteuid() == 0:
        is_public = all(path.stat().st_mode & 0o001 for path in (BASE_PYTHON, *BASE_PYTHON.parents))
        require(is_public, f"Only root can execute {BASE_PYTHON}.")
        subprocess.run(["chown", "-R", f"{UNPRIVILEGED_UID}:{UNPRIVILEGED_UID}", repository], check=True)
        popen_options = {
            "user": UNPRIVILEGED_UID,
            "group": UNPRIVILEGED_UID,
            "extra_groups": [],
            "env": os.environ | {"HOME": str(repository / ".home"), "PATH": os.defpath},
        }
    executable = install_package(public_directory, f"git+{CHECKOUT.as_uri()}")
    assert_run_report_and_dev_work(executable, repository, **popen_options)


def test_uv_tool_install_selects_a_supported_python_whatever_the_default(tmp_path):
    """The README's command, in a new clone, with no virtual environment active."""
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, clone], check=True)
    search_path = [directory for directory in os.get_exec_path() if not Path(directory).is_relative_to(sys.prefix)]
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "UV_PYTHON")} | {
        "PATH": os.pathsep.join(search_path),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
    }
    command = [shutil.which("uv"), "tool", "install", "-q", "--compile-bytecode", "."]
    subprocess.run(command, cwd=clone, env=environment, check=True)

    version = subprocess.check_output([tmp_path / "tools/materialize-pipeline/bin/python", "--version"], text=True)
    assert version.startswith(f"Python {(clone / '.python-version').read_text().strip()}.")
    command = [tmp_path / "bin" / "materialize-pipeline", "run", create_repository(tmp_path)]
    assert "feature" in subprocess.check_output(command, env=environment, text=True).lower()
