"""A provider batch's status, and the classification of an ended batch by unit."""

from collections.abc import Mapping

from msgspec import Struct

from materialize_pipeline.categorize.llm.api_key import sanitize_server_text
from materialize_pipeline.categorize.llm.batch_files import BatchResponse
from materialize_pipeline.categorize.llm.error_responses import ErrorDetail
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError
from materialize_pipeline.categorize.llm.packing import Request
from materialize_pipeline.categorize.llm.prompt import Prompt
from materialize_pipeline.categorize.llm.responses import Completion, classify_completion, get_token_usage
from materialize_pipeline.domain.answers import Failure, Outcome
from materialize_pipeline.domain.usage import TokenUsage


class _ErrorList(Struct, frozen=True):
    data: list[ErrorDetail] | None = None


class Batch(Struct, frozen=True):
    """The API's batch object."""

    id: str
    status: str
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: _ErrorList | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "expired", "cancelled")

    @property
    def first_error(self) -> ErrorDetail:
        return self.errors.data[0] if self.errors and self.errors.data else ErrorDetail("no reason given")

    @property
    def result_file_ids(self) -> list[str]:
        return [file_id for file_id in (self.error_file_id, self.output_file_id) if file_id]


class BatchResult(Struct):
    outcomes: list[Outcome] = []
    """The units of completions, and of rejected requests, which fail."""
    transient_failures: list[Outcome] = []
    """The units of requests that were not executed, or had a retryable error."""
    usage: TokenUsage = TokenUsage()
    is_cancelled: bool = False
    oversized_request_count: int = 0
    """The batch's request count if it exceeded the account's limit on enqueued tokens, and otherwise 0."""
    fatal_error: LlmUnavailableError | None = None


def classify_failed_batch(batch: Batch, request_count: int, api_key: str) -> BatchResult:
    if batch.first_error.code == "token_limit_exceeded" and request_count > 1:
        return BatchResult(oversized_request_count=request_count)
    reason = sanitize_server_text(batch.first_error.message, api_key)
    return BatchResult(
        fatal_error=LlmUnavailableError(f"The batch {batch.id} failed ({reason}). Run again to resubmit it.")
    )


def classify_batch_responses(
    batch: Batch, requests: list[Request], responses: Mapping[str, BatchResponse], prompt: Prompt, api_key: str
) -> BatchResult:
    result, usages = BatchResult(is_cancelled=batch.status == "cancelled"), []
    for index, request in enumerate(requests):
        match responses.get(str(index), RequestError("server_error", "no response")):
            case Completion() as completion:
                result.outcomes += classify_completion(completion, request, prompt.taxonomy, api_key)
                usages.append(get_token_usage(completion, request, prompt))
            case LlmUnavailableError() as fatal_error:
                result.fatal_error = fatal_error
            case RequestError() as error:
                failure = Failure(f"the batch ended as {batch.status}: {error}")
                outcomes = result.transient_failures if error.is_retryable else result.outcomes
                outcomes.extend(Outcome(evidence, failure) for evidence in request.units)
    result.usage = TokenUsage(
        len(usages), sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages)
    )
    return result
