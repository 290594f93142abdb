"""The retry policies of chat completions and Batch API calls."""

import random
from collections.abc import Awaitable, Callable

from msgspec import Struct
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential

from materialize_pipeline.categorize.llm.errors import RequestError

MAX_ATTEMPTS = 6
MAX_RATE_LIMITED_ATTEMPTS = 30
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 8
MIN_RETRY_AFTER_SECONDS = 0.01
MAX_RETRY_AFTER_SECONDS = 300

_RETRY_IF_TRANSIENT = retry_if_exception(lambda error: isinstance(error, RequestError) and error.is_retryable)


class FailedAttempts(Struct):
    """The failed attempts of one completion request. Rate limits have a separate, higher maximum."""

    error_count: int = 0
    rate_limit_count: int = 0

    @property
    def total_count(self) -> int:
        return self.error_count + self.rate_limit_count

    @property
    def is_exhausted(self) -> bool:
        return self.error_count >= MAX_ATTEMPTS or self.rate_limit_count >= MAX_RATE_LIMITED_ATTEMPTS

    def record_error(self, error: RequestError) -> None:
        if error.kind == "rate_limited":
            self.rate_limit_count += 1
        else:
            self.error_count += 2 if error.kind == "timeout" else 1  # A timeout is slow, and may be billed.


def build_completion_retrying(
    failed_attempts: FailedAttempts,
    *,
    on_retry: Callable[[RequestError, float], None],
    sleep: Callable[[float], Awaitable[None]],
) -> AsyncRetrying:
    """Retry until `failed_attempts`, which the caller updates, is exhausted. `on_retry` gets each error and delay."""
    return AsyncRetrying(
        retry=_RETRY_IF_TRANSIENT,
        stop=lambda _: failed_attempts.is_exhausted,
        wait=_calculate_delay,
        before_sleep=lambda state: on_retry(_get_error(state), state.upcoming_sleep),
        sleep=sleep,
        reraise=True,
    )


def build_batch_api_retrying() -> AsyncRetrying:
    return AsyncRetrying(
        retry=_RETRY_IF_TRANSIENT, stop=stop_after_attempt(MAX_ATTEMPTS), wait=_calculate_delay, reraise=True
    )


def _calculate_delay(state: RetryCallState) -> float:
    """Return the server's `Retry-After`, or else an exponential backoff with jitter."""
    if (retry_after := _get_error(state).retry_after) is not None:
        return min(max(retry_after, MIN_RETRY_AFTER_SECONDS), MAX_RETRY_AFTER_SECONDS)
    return wait_exponential(INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)(state) * random.uniform(0.75, 1)


def _get_error(state: RetryCallState) -> RequestError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, RequestError)
    return error
