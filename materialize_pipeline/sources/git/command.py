"""Runs git subprocesses with network access disabled, and translates their failures."""

import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.sources.git.field_reader import FieldReader

_FORCED_VARIABLES = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}
_INHERITED_GIT_PREFIXES = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")
"""Any other `GIT_` variable could redirect git to another repository, as `GIT_DIR` does inside a hook."""
_READ_BLOCK_BYTES = 1 << 18
_MAX_ERROR_LENGTH = 500


class GitError(PipelineError):
    """Git exited with a non-zero status. The message is its stderr, for display only."""


class Git:
    def __init__(
        self, directory: Path, variables: Mapping[str, str], overrides: Mapping[str, str | None] | None = None
    ) -> None:
        """`variables` is the user's environment. `overrides` is applied last, and None in it unsets a variable."""
        self._directory = directory
        inherited = {
            name: value
            for name, value in variables.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED_GIT_PREFIXES)
        }
        merged = {**inherited, **_FORCED_VARIABLES, **(overrides or {})}
        self._variables = {name: value for name, value in merged.items() if value is not None}

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        with self._spawn(args, stdin) as stdout:
            return stdout.read()

    def try_run(self, *args: str, stdin: bytes = b"") -> bytes:
        """Like `run`, but return empty output on a non-zero exit status. Termination by a signal still raises."""
        try:
            return self.run(*args, stdin=stdin)
        except GitError:
            return b""

    def stream(self, *args: str, stdin: bytes = b"", terminator: bytes = b"\0") -> Iterator[bytes]:
        """Yield each field of stdout as soon as its `terminator` has been read, truncated to `MAX_FIELD_BYTES`."""
        reader = FieldReader(self.iter_blocks(*args, stdin=stdin))
        while reader.peek_byte():
            yield reader.read_field(terminator)

    def iter_blocks(self, *args: str, stdin: bytes = b"") -> Iterator[bytes]:
        with self._spawn(args, stdin) as stdout:
            while block := stdout.read(_READ_BLOCK_BYTES):
                yield block

    @contextmanager
    def open_pipes(self, *args: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the stdin and stdout of a command that answers one request at a time."""
        with self._start_process(args, subprocess.PIPE, subprocess.DEVNULL) as process:
            assert process.stdin is not None and process.stdout is not None
            yield process.stdin, process.stdout

    def _start_process(
        self, args: tuple[str, ...], stdin: IO[bytes] | int, stderr: IO[bytes] | int
    ) -> subprocess.Popen[bytes]:
        argv = ["git", "-C", str(self._directory), *args]
        try:
            return subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=self._variables)
        except FileNotFoundError:
            raise PipelineError("Reading a repository needs git, which is not on the PATH. Install it.") from None

    @contextmanager
    def _spawn(self, args: tuple[str, ...], stdin: bytes) -> Iterator[IO[bytes]]:
        # stdin and stderr are files: as pipes they could fill up and deadlock while stdout is being read.
        with TemporaryFile() as stdin_file, TemporaryFile() as stderr_file:
            stdin_file.write(stdin)
            stdin_file.seek(0)
            with self._start_process(args, stdin_file, stderr_file) as process:
                assert process.stdout is not None
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            if process.returncode < 0:
                raise PipelineError(f"git {args[0]} was terminated by signal {-process.returncode}. Sync again.")
            if process.returncode:
                stderr_file.seek(0)
                raise GitError(_format_stderr(stderr_file.read()))


def encode_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _format_stderr(stderr: bytes) -> str:
    """Return one truncated line, without the warnings that precede a fatal error."""
    text = stderr.decode(errors="replace")
    return " ".join((text.partition("fatal: ")[2] or text).split())[:_MAX_ERROR_LENGTH]
