"""The adapter for the openai SDK. It translates the SDK's exceptions, and redacts the API key from them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx2
import openai

from materialize_pipeline.categorize.llm.api_key import get_api_key, sanitize_server_text
from materialize_pipeline.categorize.llm.error_responses import classify_error_response
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError
from materialize_pipeline.categorize.llm.responses import Completion, parse_completion
from materialize_pipeline.retry_after import parse_retry_after
from materialize_pipeline.settings import Settings

CONNECT_TIMEOUT_SECONDS = 10


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self.api_key, base_url = get_api_key(settings), settings.environment.get("OPENAI_BASE_URL")
        _validate_variables(self.api_key, base_url, settings.model)
        self.sdk = openai.AsyncOpenAI(
            api_key=self.api_key or "none",  # The SDK requires a key, which local servers ignore.
            base_url=base_url or "https://api.openai.com/v1",
            max_retries=0,
            timeout=httpx2.Timeout(settings.llm.timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
        )
        self.host = self.sdk.base_url.netloc.decode()

    async def close(self) -> None:
        await self.sdk.close()

    async def create_completion(self, body: bytes) -> Completion:
        """Send and receive bytes: the SDK's typed call spends more CPU time on its models than on the request."""
        with self.translate_errors():
            response_body = await self.sdk.post("/chat/completions", cast_to=bytes, content=body)
        return parse_completion(response_body, self.api_key)

    async def probe(self, timeout_seconds: float) -> bool:
        """Send an unbilled request. Return False only if it times out: any other error shows that nothing hangs."""
        try:
            await self.sdk.get("/models", cast_to=bytes, options={"timeout": timeout_seconds})
        except openai.APIError as error:
            return not isinstance(error, openai.APITimeoutError)
        return True

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise the SDK's exceptions as `RequestError` or `LlmUnavailableError`."""
        try:
            yield
        except openai.APIStatusError as error:
            body, retry_after = error.response.content, parse_retry_after(error.response.headers)
            raise classify_error_response(error.status_code, body, self.api_key, retry_after) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__
            detail = sanitize_server_text(str(cause), self.api_key) or type(cause).__name__
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise RequestError("unreachable", f"no connection: {detail}") from None
            if isinstance(error, openai.APITimeoutError):
                raise RequestError("timeout", "no response within llm.timeout_seconds") from None
            raise RequestError("disconnected", f"the connection was dropped: {detail}") from None


def _validate_variables(api_key: str, base_url: str, model: str | None) -> None:
    if not api_key and not base_url:
        raise LlmUnavailableError(f"The model {model} needs OPENAI_API_KEY, or OPENAI_BASE_URL for a local server.")
    if not (api_key.isascii() and api_key.isprintable()):
        raise LlmUnavailableError("OPENAI_API_KEY contains a control or non-ASCII character. Copy it again.")
    with suppress(ValueError):
        url_parts = urlsplit(base_url)
        if not base_url or (url_parts.scheme in ("http", "https") and url_parts.hostname and url_parts.port != 0):
            return
    raise LlmUnavailableError("OPENAI_BASE_URL must look like http://localhost:11434/v1.")
