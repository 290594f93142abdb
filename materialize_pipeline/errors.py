"""Expected errors. Each message names the cause and the fix, and is shown without a traceback.

Each adapter (Postgres, ClickHouse, the LLM, a source) translates its library's exceptions into these.
"""

import errno

MIN_FREE_DISK_BYTES = 1 << 20
"""An embedded store that fails with less free space than this is reported as `DiskFullError`."""


class PipelineError(Exception):
    """A failure outside the user's input: a server, the disk, a remote service."""

    exit_status = 1


class InputError(PipelineError):
    """An invalid command, setting or source."""

    exit_status = 2


class DiskFullError(PipelineError):
    def __init__(self, *_: object) -> None:
        super().__init__("The disk is full. Free some space and run again; nothing stored is lost.")


def find_expected_error(error: BaseException | None) -> PipelineError | None:
    """Return the first expected error in the `__cause__` chain. An `OSError` counts: any file access can raise one."""
    visited = []
    while error and error not in visited:  # Dagster re-raises a step's error from its wrapper, which makes a cycle.
        visited.append(error)
        if isinstance(error, PipelineError):
            return error
        if isinstance(error, OSError):
            return DiskFullError() if error.errno in (errno.ENOSPC, errno.EDQUOT) else PipelineError(str(error))
        error = error.__cause__
    return None
