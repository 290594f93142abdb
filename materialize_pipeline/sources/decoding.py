"""Checks JSON from files and APIs before msgspec decodes it. Invalid input raises `ValueError`."""

import re
from array import array
from itertools import accumulate

MAX_JSON_DEPTH = 1_000
MAX_MESSAGE_LENGTH = 400

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPE_SEQUENCE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)
"""Matches an escaped backslash, a surrogate pair or, in group 1, a lone surrogate."""

_ESCAPE_CHARACTERS = b"\\/bfnrtu"
_CONTENT_BYTES = bytes(set(range(256)) - set(b'"[]{}' + _ESCAPE_CHARACTERS))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", array("b", [1, 1, -1, -1]).tobytes())


class NestingError(ValueError):
    def __init__(self, limit: str) -> None:
        super().__init__(f"the JSON is nested too deeply (maximum {limit})")


def sanitize_json(data: bytes | bytearray) -> bytes | bytearray:
    """Enforce `MAX_JSON_DEPTH`, and replace lone surrogates with U+FFFD.

    Programs that truncate UTF-16 text can split a surrogate pair, which neither msgspec nor the stores accept.
    """
    may_exceed_limit = len(data) > MAX_JSON_DEPTH and data.count(b"[") + data.count(b"{") > MAX_JSON_DEPTH
    if may_exceed_limit and measure_json_depth(data) > MAX_JSON_DEPTH:
        raise NestingError(f"{MAX_JSON_DEPTH:,} levels")
    if _SURROGATE_ESCAPE.search(data):
        return _ESCAPE_SEQUENCE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)
    return data


def measure_json_depth(data: bytes | bytearray) -> int:
    """Return the maximum nesting of arrays and objects. msgspec has no depth limit other than the C stack's size."""
    syntax = data.translate(None, _CONTENT_BYTES).replace(b"\\\\", b"").replace(b'\\"', b"")
    # Removing adjacent quotes preserves their parity, and leaves only the strings that contain a bracket.
    segments = syntax.translate(None, _ESCAPE_CHARACTERS).replace(b'""', b"").split(b'"')
    brackets = b"".join(segments[::2])
    return max(accumulate(array("b", brackets.translate(_DEPTH_CHANGES))), default=0)


def format_decode_error(error: ValueError) -> str:
    """Return a single printable line. msgspec's messages can quote the input."""
    if isinstance(error, UnicodeError):
        return "the text is not Unicode. Save it as UTF-8"
    message = str(error).replace("`$.", "`")[:MAX_MESSAGE_LENGTH]
    return "".join(character if character.isprintable() else "?" for character in message)
