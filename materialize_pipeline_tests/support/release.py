"""Installs release 0.1.0 from the repository's history into a virtual environment of its own."""

import fcntl
import io
import platform
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

RELEASE_VERSION = "0.1.0"
RELEASE_COMMIT = "d502da18a955a1282d303da41431da295ba87380"
CHECKOUT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Release:
    source_directory: Path
    """The files of the release's commit."""
    python: Path


def install_release():
    """Return the release, installing it into the user's cache directory on the first call for this Python version."""
    directory = user_cache_path("materialize-pipeline-tests") / f"{RELEASE_COMMIT[:12]}-{platform.python_version()}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    release = Release(directory / "source", directory / "venv" / "bin" / "python")
    completion_marker = directory / "installed"
    with directory.with_name(f"{directory.name}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        # `python` is a symbolic link, which dangles once its base interpreter is uninstalled.
        if not (completion_marker.exists() and release.python.exists()):
            shutil.rmtree(directory, ignore_errors=True)
            _extract_source(release.source_directory)
            _create_virtual_environment(directory / "venv", release.source_directory)
            completion_marker.touch()
    return release


def _extract_source(source_directory):
    archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=CHECKOUT, capture_output=True)
    assert archive.returncode == 0, (
        f"Cannot read commit {RELEASE_COMMIT} in {CHECKOUT}: {archive.stderr.decode().strip()}. "
        "In a shallow clone, run `git fetch --unshallow`."
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar_file:
        tar_file.extractall(source_directory)


def _create_virtual_environment(venv_directory, source_directory):
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, venv_directory], cwd=source_directory, check=True)
    options = ["-q", "--compile-bytecode", "--python", venv_directory, "--constraints", ".ci/constraints.txt"]
    subprocess.run(["uv", "pip", "install", *options, "."], cwd=source_directory, check=True)
