"""Reads the API key, and redacts it from text that a server returns."""

import re

from materialize_pipeline.categorize.redaction import redact_secrets
from materialize_pipeline.settings import Settings
from materialize_pipeline.text import sanitize_line

_MAX_SCANNED_CHARACTERS = 2000
_MAX_MESSAGE_CHARACTERS = 240


def get_api_key(settings: Settings) -> str:
    return settings.environment.get("OPENAI_API_KEY")


def sanitize_server_text(text: str, api_key: str) -> str:
    """Return one short line without secrets. Servers echo a rejected key, in full or masked with asterisks."""
    if api_key:
        text = re.sub(rf"(?<!\w){re.escape(api_key)}(?!\w)", "[key]", text)
    words = ("[key]" if "***" in word else word for word in redact_secrets(text[:_MAX_SCANNED_CHARACTERS]).split())
    return sanitize_line(" ".join(words))[:_MAX_MESSAGE_CHARACTERS].rstrip(".")
