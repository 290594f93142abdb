"""Classifies an HTTP error response as fatal, retryable, or a rejection of the request's content."""

import re

import msgspec
from msgspec import Struct

from materialize_pipeline.categorize.llm.api_key import sanitize_server_text
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError

_QUOTA_EXHAUSTED = re.compile(r"insufficient_quota|billing_\w*(?:limit|not_active)|credit balance")
_CONTENT_REJECTED = re.compile(r"context.(?:length|size|window)|request too large|content_filter|invalid_prompt")
_INVALID_KEY = re.compile(r"api.key")
_UNKNOWN_MODEL = re.compile(r"model_not_found|invalid model|model.{0,100}(?:not found|not exist)")
_UNSUPPORTED_PARAMETER = re.compile(
    r"unsupported|not supported|unrecognized|response_format|json_schema|max_completion_tokens"
)


class ErrorDetail(Struct, frozen=True):
    """The API's error object."""

    message: str = ""
    code: str | int | None = None


class _ErrorBody(Struct, frozen=True):
    error: ErrorDetail


def classify_error_response(
    status: int, body: bytes, api_key: str, retry_after: float | None = None
) -> LlmUnavailableError | RequestError:
    """Match on `status` and the whole `body`: compatible servers share neither error codes nor a body format."""
    body_text = body[:10_000].decode(errors="replace")
    try:
        error_message = msgspec.json.decode(body, type=_ErrorBody).error.message
    except ValueError:
        error_message = body_text
    reason = f"HTTP {status}: {sanitize_server_text(error_message, api_key)}"
    body_text = body_text.lower()
    if status == 402 or _QUOTA_EXHAUSTED.search(body_text):
        return LlmUnavailableError(f"The LLM account's quota is exhausted ({reason}). Add credit, then run again.")
    if status == 413 or _CONTENT_REJECTED.search(body_text):
        return RequestError("rejected", reason)
    if status == 429:
        return RequestError("rate_limited", reason, retry_after)
    if status >= 500 or status in (408, 409):
        return RequestError("server_error", reason, retry_after)
    if status == 404 or _UNKNOWN_MODEL.search(body_text):
        return LlmUnavailableError(f"The model was not found ({reason}). Check --model and OPENAI_BASE_URL.")
    if status in (401, 403) or _INVALID_KEY.search(body_text):
        return LlmUnavailableError(f"The LLM endpoint refused the key ({reason}). Check OPENAI_API_KEY.")
    if _UNSUPPORTED_PARAMETER.search(body_text):
        return LlmUnavailableError(f"The model rejects a parameter ({reason}). Change the model or the [llm] settings.")
    return RequestError("rejected", reason)
