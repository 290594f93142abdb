"""Distinguishes an endpoint outage from failures of single units, during which other requests succeed."""

from time import monotonic

from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError
from materialize_pipeline.categorize.llm.retries import MAX_ATTEMPTS, MAX_RETRY_AFTER_SECONDS
from materialize_pipeline.domain.answers import Failure

ANSWER_TIMEOUT_SECONDS = 30
MIN_FAILED_ATTEMPTS = 3
"""The breaker opens when a request has failed this often, with no valid answer for `ANSWER_TIMEOUT_SECONDS`."""

FAILURE_THRESHOLD = 12
RESPONSIVE_FAILURE_THRESHOLD = 60
"""The consecutive unit failures that open the breaker. The higher one applies while the endpoint responds."""


class CircuitBreaker:
    """Opens by raising `LlmUnavailableError`."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._last_response_at = self._last_answer_at = 0.0
        self._consecutive_failure_count = 0

    def record_response(self) -> None:
        self._last_response_at = monotonic()

    def record_answer(self) -> None:
        self._last_answer_at = monotonic()
        self._consecutive_failure_count = 0

    def record_request_error(self, error: RequestError, attempt_count: int, first_sent_at: float) -> None:
        if not error.is_retryable:
            self.record_response()
            return
        if (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
            raise self.build_outage_error(
                f"Retry-After is {error.retry_after:.0f} s, maximum {MAX_RETRY_AFTER_SECONDS} s; {error}"
            )
        seconds_without_answer = monotonic() - max(self._last_answer_at, first_sent_at)
        if seconds_without_answer > ANSWER_TIMEOUT_SECONDS and attempt_count >= MIN_FAILED_ATTEMPTS:
            raise self.build_outage_error(str(error))
        if error.kind == "unreachable" and attempt_count >= MAX_ATTEMPTS and self._last_answer_at < first_sent_at:
            raise self.build_outage_error(str(error))

    def record_unit_failures(self, failures: list[Failure], first_sent_at: float) -> None:
        """Count a group's `failures`, unless any unit got a valid answer after `first_sent_at`."""
        if failures and self._last_answer_at < first_sent_at:
            self._consecutive_failure_count += len(failures)
            threshold = FAILURE_THRESHOLD if self._last_response_at < first_sent_at else RESPONSIVE_FAILURE_THRESHOLD
            if self._consecutive_failure_count >= threshold:
                raise self.build_outage_error(
                    f"{self._consecutive_failure_count} consecutive units failed; {failures[-1].reason}"
                )

    def build_outage_error(self, reason: str) -> LlmUnavailableError:
        hint = "Check the server, the model and OPENAI_BASE_URL, then run again."
        return LlmUnavailableError(f"The LLM at {self._host} is unavailable ({reason}). {hint}")
