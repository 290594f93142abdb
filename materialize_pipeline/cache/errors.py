"""The cache's exceptions. No message contains a connection URL or a payload."""


class CacheError(Exception):
    """A cache operation failed."""


class CacheInputError(CacheError, ValueError):
    """An argument is invalid or exceeds a limit. Nothing was modified."""


class CacheClosedError(CacheError):
    """The cache is not open, or was closed while the call was pending."""


class CacheDiskFullError(CacheError):
    """The database server ran out of disk space."""


def require_positive(**arguments: int) -> None:
    for name, value in arguments.items():
        if value < 1:
            raise CacheInputError(f"{name} must be at least 1, got {value}.")
