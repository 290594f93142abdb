"""Requests answers through Chat Completions, with retries, within the token budget and the concurrency limits."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from time import monotonic
from typing import Protocol, Self

from msgspec import Struct, field

from materialize_pipeline.categorize.llm.budget import TokenBudget
from materialize_pipeline.categorize.llm.circuit_breaker import CircuitBreaker
from materialize_pipeline.categorize.llm.endpoint import Endpoint
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError
from materialize_pipeline.categorize.llm.limiter import ConcurrencyLimiter
from materialize_pipeline.categorize.llm.packing import Request, fit_requests_to_budget
from materialize_pipeline.categorize.llm.prompt import Prompt
from materialize_pipeline.categorize.llm.responses import Completion, classify_completion, get_token_usage
from materialize_pipeline.categorize.llm.retries import MAX_ATTEMPTS, FailedAttempts, build_completion_retrying
from materialize_pipeline.categorize.llm.stop_signal import StopSignal
from materialize_pipeline.categorize.llm.watchdog import Watchdog
from materialize_pipeline.domain.answers import Answer, Evidence, Failure, Outcome
from materialize_pipeline.domain.budget import Reservation
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.settings import Settings

GRACE_SECONDS = 10
"""How long requests in flight may still complete after a fatal error. They are billed in either case."""


class Semaphore(Protocol):
    async def acquire(self) -> object: ...

    def release(self) -> None: ...


class _Job(Struct):
    """Units to send in one request."""

    units: list[Evidence]
    first_sent_at: float = 0
    failed_attempts: FailedAttempts = field(default_factory=FailedAttempts)
    is_retry: bool = False
    """The unit's previous answer was invalid or its request rejected, so another invalid answer is final."""


class LlmClient:
    """Concurrent `request_answers` calls share one limiter, and all stop when the endpoint is unavailable."""

    def __init__(self, settings: Settings, budget: TokenBudget, slots: Semaphore) -> None:
        self._settings, self._budget, self._slots = settings, budget, slots
        self._prompt, self._endpoint = Prompt(settings), Endpoint(settings)
        self._limiter, self._breaker = ConcurrencyLimiter(settings.concurrency), CircuitBreaker(self._endpoint.host)
        self._watchdog, self._stop_signal = Watchdog(self._endpoint.probe), StopSignal()
        self._priority_lock = asyncio.Lock()
        self._is_budget_exhausted = False

    async def __aenter__(self) -> Self:
        await self._watchdog.send_initial_probe()
        self._watchdog_task = asyncio.create_task(self._stop_when_hung())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watchdog_task.cancel()
        await asyncio.wait([self._watchdog_task])
        await self._endpoint.close()

    async def request_answers(self, units: list[Evidence]) -> AsyncGenerator[Outcome]:
        """Yield one outcome for each of `units`, as soon as it is final."""
        first_job = _Job(units)
        jobs, failures = deque([first_job]), []
        # The FIFO lock is held until all of `units` are admitted, so that the budget is spent in priority order.
        async with AsyncExitStack() as priority_scope:
            await priority_scope.enter_async_context(self._priority_lock)
            try:
                while jobs:
                    for outcome in await self._run_job(jobs.popleft(), jobs, priority_scope):
                        if isinstance(outcome.result, Failure):
                            failures.append(outcome.result)
                        yield outcome
                self._breaker.record_unit_failures(failures, first_job.first_sent_at)
            except LlmUnavailableError as error:
                raise self._stop_signal.trigger(error) from None

    async def _run_job(self, job: _Job, jobs: deque[_Job], priority_scope: AsyncExitStack) -> list[Outcome]:
        """Send `job` with retries. Return the final outcomes, and add the other units to `jobs`."""
        retrying = build_completion_retrying(job.failed_attempts, on_retry=self._pause_on_rate_limit, sleep=self._sleep)
        try:
            return await retrying(self._run_attempt, job, jobs, priority_scope)
        except RequestError as error:
            self._pause_on_rate_limit(error, error.retry_after or 0)
            if len(job.units) == 1 or error.kind in ("rate_limited", "unreachable"):
                return [Outcome(evidence, Failure(str(error))) for evidence in job.units]
            # One unit's text may be the cause, so isolate each. After exhausted retries, each gets a single attempt.
            error_count = MAX_ATTEMPTS - 1 if error.is_retryable else 0
            jobs.extend(
                _Job([evidence], job.first_sent_at, FailedAttempts(error_count), is_retry=not error.is_retryable)
                for evidence in job.units
            )
            return []

    async def _run_attempt(self, job: _Job, jobs: deque[_Job], priority_scope: AsyncExitStack) -> list[Outcome]:
        async with AsyncExitStack() as request_scope:
            requests, reservation = await self._admit_job(job, request_scope)
            if not requests:
                self._is_budget_exhausted = True
                return [Outcome(evidence, None) for evidence in job.units]
            [request] = requests
            if remaining_units := job.units[len(request.units) :]:
                jobs.appendleft(_Job(remaining_units))
            else:
                await priority_scope.aclose()
            job.units, sent_at = request.units, monotonic()
            job.first_sent_at = job.first_sent_at or sent_at
            try:
                completion = await self._send_request(request, reservation)
            except RequestError as error:
                if error.kind in ("rate_limited", "timeout"):
                    self._limiter.decrease_limit(sent_at)
                job.failed_attempts.record_error(error)
                self._breaker.record_request_error(error, job.failed_attempts.total_count, job.first_sent_at)
                raise
        return self._process_completion(completion, request, job, jobs)

    async def _admit_job(self, job: _Job, request_scope: AsyncExitStack) -> tuple[list[Request], Reservation | None]:
        """Wait for the limiter and a slot, both held until `request_scope` closes, and then for the budget."""
        if self._is_budget_exhausted:
            return [], None
        async with self._stop_signal.interrupt_on_stop():
            for semaphore in self._limiter, self._slots:
                await semaphore.acquire()
                request_scope.callback(semaphore.release)
            requests, reservation = await fit_requests_to_budget(
                [job.units], self._budget, self._prompt, self._settings
            )
            await self._limiter.wait_for_backoff()
            return requests, reservation

    async def _send_request(self, request: Request, reservation: Reservation | None) -> Completion:
        body = self._prompt.build_body(request.units, request.output_limit)
        try:
            async with self._stop_signal.interrupt_on_stop(GRACE_SECONDS):
                with self._watchdog.track_request():
                    completion = await self._endpoint.create_completion(body)
        except RequestError as error:
            if reservation and error.may_be_billed:
                await self._budget.abandon_reservation(reservation)
            elif reservation:
                await self._budget.record_usage(TokenUsage(), reservation)
            raise
        self._breaker.record_response()
        self._limiter.increase_limit()
        await self._budget.record_usage(get_token_usage(completion, request, self._prompt), reservation)
        return completion

    def _process_completion(
        self, completion: Completion, request: Request, job: _Job, jobs: deque[_Job]
    ) -> list[Outcome]:
        """Return the final outcomes. After its first invalid answer, a unit gets a job of its own."""
        final_outcomes = []
        for outcome in classify_completion(completion, request, self._prompt.taxonomy, self._endpoint.api_key):
            if isinstance(outcome.result, Answer):
                self._breaker.record_answer()
            if isinstance(outcome.result, Failure) and not job.is_retry:
                jobs.append(_Job([outcome.evidence], job.first_sent_at, is_retry=True))
            else:
                final_outcomes.append(outcome)
        return final_outcomes

    def _pause_on_rate_limit(self, error: RequestError, delay_seconds: float) -> None:
        if error.kind == "rate_limited":
            self._limiter.pause(delay_seconds)

    async def _sleep(self, seconds: float) -> None:
        async with self._stop_signal.interrupt_on_stop():
            await asyncio.sleep(seconds)

    async def _stop_when_hung(self) -> None:
        await self._watchdog.wait_until_hung()
        self._stop_signal.trigger(self._breaker.build_outage_error("it accepts requests but does not respond"))
