"""Splits a stream into fields, and truncates long ones while it reads them."""

from collections.abc import Iterator

MAX_FIELD_BYTES = 1 << 20
"""A longer field of git's output, such as a commit message, loses its middle."""
_TAIL_BYTES = 1 << 16
"""How much of the end of such a field is kept, where a message has its trailers."""
_TRUNCATION_MARKER = b"\n\n[truncated]\n\n"


class FieldReader:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = b""
        self._offset = 0

    def peek_byte(self) -> bytes:
        """Return the next byte without consuming it, or nothing at the end of the stream."""
        if self._offset == len(self._block):
            self._block, self._offset = next(self._blocks, b""), 0
        return self._block[self._offset : self._offset + 1]

    def read_field(self, terminator: bytes = b"\0", max_bytes: int = MAX_FIELD_BYTES) -> bytes:
        """Consume up to `terminator` or the end of the stream. A truncated field has `max_bytes` bytes."""
        block, start = self._block, self._offset
        if (end := block.find(terminator, start)) >= 0:
            self._offset = end + len(terminator)
            return block[start:end]
        field, block = bytearray(), block[start:]
        while (end := block.find(terminator)) < 0 and (next_block := next(self._blocks, b"")):
            split = max(len(block) - len(terminator) + 1, 0)  # The terminator can span two blocks.
            _extend_field(field, block[:split], max_bytes)
            block = block[split:] + next_block
        self._block, self._offset = (block, end + len(terminator)) if end >= 0 else (b"", 0)
        _extend_field(field, block[:end] if end >= 0 else block, max_bytes)
        return bytes(field)


def _extend_field(field: bytearray, data: bytes, max_bytes: int) -> None:
    field += data
    if len(field) > max_bytes:
        field[max_bytes - _TAIL_BYTES - len(_TRUNCATION_MARKER) : -_TAIL_BYTES] = _TRUNCATION_MARKER
