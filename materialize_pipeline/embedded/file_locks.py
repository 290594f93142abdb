"""File locks on `flock`. The kernel releases a lock when its process exits or is killed."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def acquire_lock(path: Path, *, shared: bool = False) -> BinaryIO:
    """Block until `path` is locked. Closing the returned file releases the lock."""
    file = path.open("ab")
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return file


def is_locked(path: Path, *, exclusively: bool = False) -> bool:
    """Return whether `path` is locked. With `exclusively`, shared locks do not count."""
    with path.open("ab") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if exclusively else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
