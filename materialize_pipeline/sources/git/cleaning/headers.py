"""Recognizes the files whose header says that they are generated."""

import re
from collections.abc import Iterator

from materialize_pipeline.sources.git.blob_reader import BlobReader
from materialize_pipeline.sources.git.log import FileDiff

HEADER_LINE_COUNT = 40
"""A licence often precedes the marker."""
_MAX_SCANNED_BYTES = 1 << 20
_MAX_MARKER_LINE_BYTES = 1_000

_COMMENT = re.compile(
    rb"""(?:\xef\xbb\xbf)?\s*(?:<\?php\s*)?(?://|/\*|\*|\#|--|;|%|<!--|\(\*|\{-|"{3}|'\s|\.\. )\W*?(?=[\w@<])"""
)
_MARKER = re.compile(
    rb"""
    .*(?<![\w`'"])@generated(?![\w`'"-])
    | generated\ (?:by|from|with|using|automatically|file|code)\b
    | (?:(?:warning|note|notice|attention|caution|important)\W+)?
      (?: <auto-?generated
        | this\ (?:\w+\ )?(?:file|code|class|module|source)\ (?:is|was|has\ been)
          \ (?:auto\w*[ -]?|machine[ -])?generated
        | this\ is\ an?\ (?:auto\w*[ -]?|machine[ -])?generated\ (?:\w+\ )?(?:file|code)
        | (?:code|file)\ (?:auto\w*[ -]?)?generated\ (?:by|from)\b
        | (?:auto|automatically|machine)[ -]?generated(?:\ (?:by|from|with|using|file|code)\b|\W*$) )
    | (?=.*generated).*\b(?:do\ not|don't|never)\ (?:\w+\ )?(?:edit|modify)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HAND_EDITED = re.compile(
    rb"\b(?:section|block|below|following|begin|start|init|scaffold\w*|startproject|safe to edit|feel free"
    rb"|chatgpt|copilot|claude)\b",
    re.IGNORECASE,
)
"""Marks only a part of the file, or a starting point for a person."""
_LOWER_CASE_START = re.compile(rb"[^\w@<]*[a-z]")
_PREAMBLE = re.compile(rb"\W*$|#!|<\?|.{0,20}coding[:=]")
_STRING_START = re.compile(rb"""[=(]\s*\w?(?:"{3}|'{3}|`[^`]*$)|<<[-~]?\s*['"]?[A-Z]""")
"""After this, a marker is text that a generator prints."""
_TEMPLATE_SUFFIXES = (
    b".tmpl", b".tpl", b".gotmpl", b".template", b".j2", b".jinja", b".jinja2", b".mustache", b".hbs", b".erb", b".ejs",
    b".ftl", b".vm", b".tt", b".in",
)  # fmt: skip


class HeaderScanner:
    """Reads few blobs: if the old blob has no marker and no changed line has one, then the new blob has none."""

    def __init__(self, blobs: BlobReader) -> None:
        self._blobs = blobs
        self._unmarked_hashes = {hash(b"")}
        """The hashes of the ids of blobs that have no marker on any line."""

    def is_generated(self, change: FileDiff) -> bool:
        blob = change.new_blob or change.old_blob
        if not change.may_change_header and (not change.new_blob or hash(change.old_blob) in self._unmarked_hashes):
            self._unmarked_hashes.add(hash(blob))
        if hash(blob) in self._unmarked_hashes or not (change.added or change.deleted):
            return False
        content = self._blobs.read(blob, _MAX_SCANNED_BYTES)
        if 0 < len(content) < _MAX_SCANNED_BYTES and not any(map(_is_marker, _iter_candidate_lines(content))):
            self._unmarked_hashes.add(hash(blob))
            return False
        return has_generated_header(change.path, content)


def has_marker_in_hunks(hunks: bytes) -> bool:
    return any(_is_marker(line[1:]) for line in _iter_candidate_lines(hunks))


def has_generated_header(path: bytes, content: bytes) -> bool:
    if path.endswith(_TEMPLATE_SUFFIXES):
        return False
    is_markdown = path.endswith((b".md", b".mdx"))  # There, `#` and `*` start no comment.
    is_first_text = True
    for line in content.split(b"\n", HEADER_LINE_COUNT)[:HEADER_LINE_COUNT]:
        # Further down, a comment that starts in lower case continues a sentence, or describes a variable.
        is_sentence = is_first_text or not _LOWER_CASE_START.match(line)
        if is_sentence and _is_marker(line) and (not is_markdown or line.lstrip().startswith(b"<!--")):
            return True
        is_first_text = is_first_text and bool(_PREAMBLE.match(line))
        if not _COMMENT.match(line) and _STRING_START.search(line[:_MAX_MARKER_LINE_BYTES]):
            return False
    return False


def _iter_candidate_lines(content: bytes) -> Iterator[bytes]:
    """Yield the lines that have the word of every marker. This is much faster than a pattern."""
    for word in (b"enerated", b"ENERATED"):
        line_end = 0
        while (index := content.find(word, line_end)) >= 0:
            line_end = content.find(b"\n", index) + 1 or len(content)
            yield content[content.rfind(b"\n", 0, index) + 1 : line_end].removesuffix(b"\n")


def _is_marker(line: bytes) -> bool:
    if len(line) > _MAX_MARKER_LINE_BYTES or not (comment := _COMMENT.match(line)):
        return False
    return bool(_MARKER.match(line, comment.end())) and not _HAND_EDITED.search(line)
