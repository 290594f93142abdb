"""A categorizer's input and output."""

import hashlib
from datetime import datetime
from typing import Literal, Self

import msgspec
from msgspec import Struct

from materialize_pipeline.domain.items import Mix

type EvidenceTag = Literal["issue", "pr", "commit", "type", "labels", "parent", "text", "paths", "bot"]
"""The content of an evidence line: a title (tagged with its item's kind), `text` from a body, or a ", "-joined list."""


class EvidenceLine(Struct, frozen=True, array_like=True, gc=False):
    tag: EvidenceTag
    text: str


class Evidence(Struct, frozen=True, gc=False):
    """A categorizer's whole input for one unit. It contains no unit id, date or effort."""

    lines: tuple[EvidenceLine, ...]
    input_hash: str

    @classmethod
    def from_lines(cls, lines: tuple[EvidenceLine, ...]) -> Self:
        return cls(lines, hashlib.sha256(msgspec.json.encode(lines)).hexdigest())


class Answer(Struct, frozen=True, gc=False):
    """A unit's mix, and the zero-based indexes of the evidence lines that support it. An empty mix means unclear."""

    mix: Mix
    cited: tuple[int, ...] = ()


class Failure(Struct, frozen=True, gc=False):
    reason: str


class Outcome(Struct, frozen=True, gc=False):
    """The result of categorizing one `Evidence`."""

    evidence: Evidence
    result: Answer | Failure | None
    """None if the request was deferred: the token budget was exhausted, or a provider batch already contains it."""
    cached: bool = False


class StoredAnswer(Struct, frozen=True, gc=False):
    """An answer as both stores keep it. It contains no text of the unit."""

    input_hash: str
    model_version: str
    is_llm: bool
    taxonomy: str
    mix: Mix
    themes: Mix
    quote_checksums: list[int]
    """The CRC-32 of each cited evidence line."""
    run_id: str
    """The run that computed the answer; empty if it came from the cache."""
    computed_at: datetime
    sequence: int
    """Orders answers, failures and selections, whatever the clocks of the workers say. One write shares one value."""
