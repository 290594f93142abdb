"""The errors of LLM requests."""

from typing import Literal

from materialize_pipeline.errors import PipelineError

type RequestErrorKind = Literal["rejected", "rate_limited", "unreachable", "server_error", "disconnected", "timeout"]


class LlmUnavailableError(PipelineError):
    """No request can succeed, so the run stops: an invalid key, an unknown model, an exhausted quota or an outage."""


class RequestError(Exception):
    """One request returned no completion."""

    def __init__(self, kind: RequestErrorKind, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.retry_after = retry_after

    @property
    def is_retryable(self) -> bool:
        """False if the server rejected the request's content, and would reject it again."""
        return self.kind != "rejected"

    @property
    def may_be_billed(self) -> bool:
        return self.kind in ("disconnected", "timeout")
