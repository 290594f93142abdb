"""PostgreSQL's executables: installed from conda-forge on first use, and run as a user that they accept."""

import asyncio
import os
import pwd
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from materialize_pipeline.embedded.file_locks import acquire_lock
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.settings import Environment

MAJOR_VERSION = 18
NOBODY_UID = 65534

# Postgres refuses to run as root. Each prefix changes the uid that it sees, without changing any directory's mode.
_UNSHARE_PREFIX = ["unshare", "--user", f"--map-user={NOBODY_UID}", f"--map-group={NOBODY_UID}"]
_SETPRIV_PREFIX = [
    *("setpriv", f"--reuid={NOBODY_UID}", f"--regid={NOBODY_UID}", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]


class Launcher(NamedTuple):
    argv_prefix: list[str]
    """Precedes each Postgres command."""
    owner_uid: int
    """Must own the data directory."""


def ensure_binaries(environment: Environment) -> Path:
    """Return the directory of `initdb` and `postgres`, installing them if needed. All of a user's homes share it."""
    prefix = user_cache_path("materialize-pipeline", ensure_exists=True) / f"postgresql-{MAJOR_VERSION}"
    completion_marker = prefix / ".installed"
    with acquire_lock(prefix.with_suffix(".lock")):
        if not completion_marker.exists():
            print(f"Installing PostgreSQL {MAJOR_VERSION} from conda-forge (once, about 40 MB)...", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # A conda prefix is not relocatable, so it is installed at its final path. The subprocess contains rattler's
            # threads, and -P keeps the working directory off its import path.
            argv = [sys.executable, "-P", "-m", __name__, str(prefix)]
            result = subprocess.run(argv, env=environment.variables, capture_output=True, text=True)
            if result.returncode:
                cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
                raise PipelineError(
                    f"Could not install PostgreSQL from conda-forge: {cause}\n"
                    "Check the network, or set MATERIALIZE_POSTGRES_URL to an external server."
                )
            completion_marker.touch()
    return prefix / "bin"


def select_launcher(environment: Environment) -> Launcher:
    uid = os.geteuid()
    with suppress(KeyError):  # Postgres also refuses a uid without a passwd entry, as in some containers.
        if uid != 0 and pwd.getpwuid(uid):
            return Launcher([], uid)
    for launcher in Launcher(_UNSHARE_PREFIX, uid), Launcher(_SETPRIV_PREFIX, NOBODY_UID):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([*launcher.argv_prefix, "true"], env=environment.variables, capture_output=True, check=True)
            return launcher
    raise PipelineError(
        "PostgreSQL refuses to run as root or as a user without a name, and neither `unshare` nor `setpriv` works "
        "here. Run as an unprivileged user, or set MATERIALIZE_POSTGRES_URL."
    )


async def _install_postgres(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    match_specs = [f"postgresql {MAJOR_VERSION}.*"]
    packages = await solve(["conda-forge"], match_specs, virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install_postgres(Path(sys.argv[1])))
    os._exit(0)  # Rattler's threads can crash the interpreter during a normal shutdown.
