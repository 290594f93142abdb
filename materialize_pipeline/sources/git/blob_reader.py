"""Reads blobs on demand from one `git cat-file` process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.sources.git.command import Git

_DISCARD_BLOCK_BYTES = 1 << 20


class BlobReader:
    def __init__(self, requests: IO[bytes], responses: IO[bytes]) -> None:
        self._requests, self._responses = requests, responses

    def read(self, blob: bytes, max_bytes: int) -> bytes:
        """Return up to `max_bytes` of the content, or nothing if the clone lacks the blob."""
        self._requests.write(blob + b"\n")
        self._requests.flush()
        header = self._responses.readline().split()
        if not header:
            raise PipelineError(f"git cat-file exited while reading the blob {blob.decode()}. Sync again.")
        if header[-1] == b"missing":
            return b""
        size = int(header[-1])
        content = self._responses.read(min(size, max_bytes))
        remaining_bytes = size - len(content) + 1  # A line feed follows.
        while remaining_bytes and (block := self._responses.read(min(remaining_bytes, _DISCARD_BLOCK_BYTES))):
            remaining_bytes -= len(block)
        return content


@contextmanager
def open_blob_reader(git: Git) -> Iterator[BlobReader]:
    with git.open_pipes("cat-file", "--batch") as (requests, responses):
        yield BlobReader(requests, responses)
