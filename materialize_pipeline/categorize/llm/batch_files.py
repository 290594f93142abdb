"""The Batch API's JSON Lines files, and their size limits. A request's `custom_id` is its index in the input file."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, islice, takewhile

import msgspec
from msgspec import Raw, Struct

from materialize_pipeline.categorize.llm.api_key import sanitize_server_text
from materialize_pipeline.categorize.llm.error_responses import ErrorDetail, classify_error_response
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError
from materialize_pipeline.categorize.llm.responses import Completion, parse_completion

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000

_INPUT_LINE = b'{"custom_id":"%d","method":"POST","url":"/v1/chat/completions","body":%b}\n'
_LINE_OVERHEAD_BYTES = 150
"""An upper bound for `_INPUT_LINE` and the output limit that a budget adds to the body."""

type BatchResponse = Completion | RequestError | LlmUnavailableError


class _HttpResponse(Struct, frozen=True):
    status_code: int
    body: Raw = Raw(b"{}")


class _OutputLine(Struct, frozen=True):
    custom_id: str
    response: _HttpResponse | None = None
    error: ErrorDetail | None = None


def count_fitting_requests(bodies: Iterable[bytes]) -> int:
    """Return the length of the longest prefix of `bodies` that fits one input file, and at least 1."""
    file_sizes = accumulate(len(body) + _LINE_OVERHEAD_BYTES for body in islice(bodies, MAX_REQUESTS))
    return sum(1 for _ in takewhile(lambda size: size <= MAX_BYTES, file_sizes)) or 1


def encode_input_file(bodies: Iterable[bytes]) -> bytes:
    return b"".join(_INPUT_LINE % (index, body) for index, body in enumerate(bodies))


def parse_output_file(content: bytes, api_key: str) -> dict[str, BatchResponse]:
    """Return the responses of an output or error file by `custom_id`. Malformed lines are skipped."""
    responses = {}
    for line in content.splitlines():
        with suppress(ValueError):
            output = msgspec.json.decode(line, type=_OutputLine)
            responses[output.custom_id] = _parse_response(output, api_key)
    return responses


def _parse_response(output: _OutputLine, api_key: str) -> BatchResponse:
    if output.response is None:
        reason = sanitize_server_text(output.error.message, api_key) if output.error else "no response in the batch"
        return RequestError("server_error", reason)
    if output.response.status_code != 200:
        return classify_error_response(output.response.status_code, bytes(output.response.body), api_key)
    try:
        return parse_completion(bytes(output.response.body), api_key)
    except RequestError as error:
        return error
