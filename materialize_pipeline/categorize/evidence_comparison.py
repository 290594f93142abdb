"""Recognizes evidence that differs from its stored predecessor only because more is redacted now."""

from collections.abc import Sequence

from materialize_pipeline.categorize.redaction import redact_secrets
from materialize_pipeline.domain.answers import EvidenceLine


def match_redacted_lines(old_lines: Sequence[EvidenceLine], new_lines: Sequence[EvidenceLine]) -> dict[str, str] | None:
    """Map each old line's text to its new text. Return None unless redaction explains the whole difference.

    Redaction changes lengths, so lines can be truncated elsewhere, and one more passage of a body can fit.
    """
    redacted_lines = [EvidenceLine(line.tag, redact_secrets(line.text)) for line in old_lines]
    if redacted_lines == list(old_lines):
        return None
    new_texts = {}
    for old_line, redacted_line in zip(old_lines, redacted_lines, strict=True):
        candidates = [redacted_line] if redacted_line in new_lines else new_lines
        if not (new_line := next((line for line in candidates if _is_same_line(line, redacted_line)), None)):
            return None
        new_texts[old_line.text] = new_line.text
    added_tags = [line.tag for line in new_lines if line.text not in new_texts.values()]
    return new_texts if added_tags in ([], ["text"]) else None


def _is_same_line(first: EvidenceLine, second: EvidenceLine) -> bool:
    """Ignore truncation."""
    return first.tag == second.tag and (first.text.startswith(second.text) or second.text.startswith(first.text))
