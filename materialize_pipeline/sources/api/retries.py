"""The retry policies of the API sources. A policy that is exhausted raises `PipelineError`, which none retries."""

import logging
from typing import NoReturn

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from materialize_pipeline.errors import PipelineError

MAX_RETRIES = 3
MAX_RATE_LIMIT_WAITS = 6
MAX_WAIT_SECONDS = 3_700
"""GitHub's rate limit window is one hour."""

_RESUME_HINT = "The next sync resumes from here."
_DEFAULT_RATE_LIMIT_WAIT = wait_exponential(multiplier=60)

log = logging.getLogger(__name__)


class TransientError(Exception):
    """A network or server failure. The message names the service."""


class RateLimitError(Exception):
    def __init__(self, service_label: str, retry_after: float | None) -> None:
        self.service_label = service_label
        self.retry_after = retry_after
        """The delay in seconds that the server requests, if any."""


def _get_error[E](state: RetryCallState, error_type: type[E]) -> E:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, error_type)
    return error


def _raise_retries_exhausted(state: RetryCallState) -> NoReturn:
    error = _get_error(state, TransientError)
    raise PipelineError(f"{error} after {state.attempt_number} attempts. {_RESUME_HINT}") from None


def _compute_rate_limit_wait(state: RetryCallState) -> float:
    retry_after = _get_error(state, RateLimitError).retry_after
    return _DEFAULT_RATE_LIMIT_WAIT(state) if retry_after is None else retry_after


def _is_rate_limit_exceeded(state: RetryCallState) -> bool:
    return state.attempt_number > MAX_RATE_LIMIT_WAITS or state.upcoming_sleep > MAX_WAIT_SECONDS


def _log_rate_limit_wait(state: RetryCallState) -> None:
    label = _get_error(state, RateLimitError).service_label
    log.warning(
        "%s: rate limit reached, waiting %d s. An interrupted sync can be resumed.", label, state.upcoming_sleep
    )


def _raise_rate_limit_exceeded(state: RetryCallState) -> NoReturn:
    raise PipelineError(
        f"{_get_error(state, RateLimitError).service_label}: rate limit exceeded after {state.attempt_number - 1} "
        f"waits (retry_after={state.upcoming_sleep:.0f}s, maximum {MAX_WAIT_SECONDS}s). {_RESUME_HINT}"
    ) from None


TRANSIENT_ERROR_POLICY = Retrying(
    retry=retry_if_exception_type(TransientError),
    wait=wait_exponential(),
    stop=stop_after_attempt(1 + MAX_RETRIES),
    retry_error_callback=_raise_retries_exhausted,
)
RATE_LIMIT_POLICY = Retrying(
    retry=retry_if_exception_type(RateLimitError),
    wait=_compute_rate_limit_wait,
    stop=_is_rate_limit_exceeded,
    before_sleep=_log_rate_limit_wait,
    retry_error_callback=_raise_rate_limit_exceeded,
)
