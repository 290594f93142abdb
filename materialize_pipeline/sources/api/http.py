"""The HTTP client for one service. It sends the token only to the configured URL, and translates every failure."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.retry_after import parse_http_date, parse_retry_after
from materialize_pipeline.sources.api.retries import (
    RATE_LIMIT_POLICY,
    TRANSIENT_ERROR_POLICY,
    RateLimitError,
    TransientError,
)
from materialize_pipeline.sources.decoding import sanitize_json
from materialize_pipeline.sources.normalization import parse_iso_timestamp
from materialize_pipeline.text import quote_value

TIMEOUT_SECONDS = 60
MAX_RESPONSE_BYTES = 64_000_000

_LOOPBACK_HOST = re.compile(r"localhost|::1|127(\.\d+){3}")


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def server_time(self) -> datetime:
        return parse_http_date(self.headers.get("date", "")) or datetime.now(UTC)

    @property
    def is_quota_exhausted(self) -> bool:
        return self.headers.get("x-ratelimit-remaining") == "0"

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait according to `Retry-After`, else until an exhausted quota resets, else None."""
        if (seconds := parse_retry_after(self.headers)) is not None:
            return seconds
        reset_time = _parse_reset_time(self.headers.get("x-ratelimit-reset", ""))
        if reset_time and self.headers.get("x-ratelimit-remaining", "0") == "0":
            return max(0, (reset_time - self.server_time).total_seconds()) + 1
        return None

    def decode_json[T](self, body_type: type[T]) -> T:
        return msgspec.json.decode(sanitize_json(self.body), type=body_type)


class HttpClient:
    def __init__(
        self,
        service_name: str,
        base_url: str,
        authorization: str,
        *,
        credential_names: str,
        get_effective_status: Callable[[Response], int],
    ) -> None:
        """`credential_names` appears in error messages. `get_effective_status` corrects a misleading status code."""
        if not (authorization.isascii() and authorization.isprintable()):
            raise InputError(f"The token contains a line break or a non-ASCII character. Check {credential_names}.")
        url = _validate_base_url(service_name, base_url)
        self.label = f"{service_name} at {url.host}"
        self._base_url = base_url
        self._credential_names = credential_names
        self._get_effective_status = get_effective_status
        self._quota_reset_seconds: float | None = None
        self._client = httpx2.Client(
            headers={
                "Authorization": authorization,
                "Accept": "application/json",
                "User-Agent": "materialize-pipeline",
            },
            timeout=TIMEOUT_SECONDS,
            follow_redirects=False,
            # Without TLS, a proxy from the environment could read the token.
            trust_env=url.scheme == "https",
        )

    def close(self) -> None:
        self._client.close()

    @TRANSIENT_ERROR_POLICY.wraps
    @RATE_LIMIT_POLICY.wraps
    def request(
        self,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        json: object = None,
        allowed_statuses: Collection[int] = (),
    ) -> Response:
        """Send a GET, or with `json` an idempotent POST. Raise unless the status is 200 or in `allowed_statuses`."""
        if seconds := self._quota_reset_seconds:  # The previous response exhausted the quota.
            self._quota_reset_seconds = None
            raise RateLimitError(self.label, seconds)
        response = self._send_request(path, query, json)
        response = replace(response, status=self._get_effective_status(response))
        if response.status == 429 or (response.status == 503 and "retry-after" in response.headers):
            raise RateLimitError(self.label, response.retry_after)
        if response.status != 200 and response.status not in allowed_statuses:
            raise self._build_status_error(response)
        self._quota_reset_seconds = response.retry_after if response.is_quota_exhausted else None
        return response

    def _send_request(self, path: str, query: Mapping[str, str] | None, json: object) -> Response:
        method, body = "GET" if json is None else "POST", bytearray()
        try:
            with self._client.stream(method, self._base_url + path, params=query, json=json) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise PipelineError(
                            f"{self.label} returned more than {MAX_RESPONSE_BYTES // 10**6} MB. Check its URL."
                        )
        except httpx2.RequestError as error:
            cause = quote_value(str(error) or type(error).__name__, 200)
            raise TransientError(f"{self.label} is unreachable ({cause})") from None
        return Response(response.status_code, response.headers, bytes(body))

    def _build_status_error(self, response: Response) -> Exception:
        if response.status >= 500:
            return TransientError(f"{self.label} returned status {response.status}")
        if 300 <= response.status < 400:
            target = quote_value(response.headers.get("location", "").partition("?")[0])
            return InputError(f"{self.label} redirects to {target}. Redirects are not followed: check its URL.")
        excerpt = quote_value(response.body[:300].decode(errors="replace"), 200)
        if response.status in (401, 403):
            return InputError(f"{self.label} rejected the credentials: {excerpt}. Check {self._credential_names}.")
        return PipelineError(f"{self.label} returned status {response.status}: {excerpt}. Check its URL.")


def _validate_base_url(service_name: str, base_url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(base_url)
        is_secure = url.scheme == "https" or (url.scheme == "http" and _LOOPBACK_HOST.fullmatch(url.host))
        if is_secure and url.host and not (url.userinfo or url.query or url.fragment):
            return url
    raise InputError(f"The {service_name} URL must have the form https://HOST/PATH: the token is sent only over TLS.")


def _parse_reset_time(text: str) -> datetime | None:
    """Parse `X-RateLimit-Reset`, which is Unix time on GitHub and ISO 8601 on Jira."""
    try:
        return datetime.fromtimestamp(int(text[:11]), UTC) if text.isdecimal() else parse_iso_timestamp(text)
    except ValueError:
        return None
