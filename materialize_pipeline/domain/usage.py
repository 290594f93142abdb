"""LLM usage."""

from msgspec import Struct


class TokenUsage(Struct, frozen=True):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
