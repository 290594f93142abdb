"""Extracts plain text from Atlassian Document Format (ADF), the format of Jira Cloud's descriptions."""

from msgspec import Struct

LINE_NODE_TYPES = {"paragraph", "heading", "hardBreak", "taskItem", "decisionItem", "blockCard", "embedCard", "rule"}
"""Node types that end with a line break."""


class AdfAttributes(Struct, frozen=True):
    text: str | None = None
    url: str | None = None


class AdfNode(Struct, frozen=True):
    type: str
    text: str | None = None
    attrs: AdfAttributes | None = None
    content: list[AdfNode] | None = None


def extract_text(document: AdfNode) -> str:
    parts: list[str] = []
    _append_text(document, parts)
    return "".join(parts).strip()


def _append_text(node: AdfNode, parts: list[str]) -> None:
    if node.type == "codeBlock":
        parts.append("```\n")
    elif node.type in ("listItem", "taskItem"):
        parts.append("- ")
    parts.append(node.text or (node.attrs and (node.attrs.text or node.attrs.url)) or "")
    for child in node.content or ():
        _append_text(child, parts)
    if node.type == "codeBlock":
        parts.append("\n```\n")
    elif node.type in LINE_NODE_TYPES:
        parts.append("\n")
