"""Parses the titles in a unit's evidence into inputs for the model."""

from msgspec import Struct

from materialize_pipeline.categorize.local.features import Document, ParsedPaths
from materialize_pipeline.categorize.local.lexicon import STOP_WORD_STEMS
from materialize_pipeline.categorize.local.prefixes import TitleParts, split_title
from materialize_pipeline.domain.answers import Evidence, EvidenceLine

_MAX_BODY_LENGTH = 300
"""Body features have little weight, and longer bodies would dominate inference time."""


class ParsedTitle(Struct, frozen=True, gc=False):
    """The title of an issue, a pull request or a commit."""

    line_index: int
    kind: str
    parts: TitleParts
    document: Document
    model_input: Document
    """The same as `document`, unless the title has only stop words ("wip"): then the body replaces the title."""


def parse_titles(evidence: Evidence) -> list[ParsedTitle]:
    """Parse each title with the unit's paths, and the first also with the body text.

    Evidence that has lines but no title gets an empty commit title.
    """
    lines = evidence.lines
    paths = ParsedPaths.from_line(next((line.text for line in lines if line.tag == "paths"), ""))
    body = " ".join([line.text for line in lines if line.tag == "text"])[:_MAX_BODY_LENGTH]
    title_lines = [(index, line) for index, line in enumerate(lines) if line.tag in ("issue", "pr", "commit")]
    if lines and not title_lines:
        body_index = next((index for index, line in enumerate(lines) if line.tag == "text"), 0)
        title_lines = [(body_index, EvidenceLine("commit", ""))]
    titles = []
    for line_index, line in title_lines:
        parts = split_title(line.text)
        document = model_input = Document.from_text(parts.text, body, paths, line.tag)
        if body and STOP_WORD_STEMS.issuperset(document.title_stems):
            model_input = Document.from_text(body, "", paths, line.tag)
        titles.append(ParsedTitle(line_index, line.tag, parts, document, model_input))
        body = ""
    return titles
