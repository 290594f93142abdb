"""The client of OpenAI's Batch API, which processes a file of requests within 24 hours."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import count

import msgspec
import openai

from materialize_pipeline.categorize.llm.batch_files import BatchResponse, encode_input_file, parse_output_file
from materialize_pipeline.categorize.llm.batch_results import Batch
from materialize_pipeline.categorize.llm.endpoint import Endpoint
from materialize_pipeline.categorize.llm.errors import LlmUnavailableError, RequestError
from materialize_pipeline.categorize.llm.retries import build_batch_api_retrying
from materialize_pipeline.settings import Settings

_MAX_CLOCK_SKEW_SECONDS = 3600


class BatchApi:
    def __init__(self, settings: Settings) -> None:
        self._endpoint = Endpoint(settings)
        self._sdk = self._endpoint.sdk

    async def close(self) -> None:
        await self._endpoint.close()

    async def upload_requests(self, bodies: Iterable[bytes]) -> str:
        """Return the id of the input file."""
        content = encode_input_file(bodies)
        file = await self._call_api(lambda: self._sdk.files.create(file=("units.jsonl", content), purpose="batch"))
        return self._require_batch_support(file).id

    async def create_batch(self, file_id: str, uploaded_at: float) -> str:
        """Return the batch id. A retry first searches for the batch, because only the response may have been lost."""
        attempt_indexes = count()

        async def find_or_create_batch() -> str:
            if next(attempt_indexes) and (batch_id := await self._search_batches(file_id, uploaded_at)):
                return batch_id
            batch = await self._sdk.batches.create(
                input_file_id=file_id, endpoint="/v1/chat/completions", completion_window="24h"
            )
            return batch.id

        return self._require_batch_support(await self._call_api(find_or_create_batch))

    async def find_batch_id(self, file_id: str, uploaded_at: float) -> str | None:
        """Return the id of the batch that was created from `file_id`, if any."""
        return await self._call_api(lambda: self._search_batches(file_id, uploaded_at))

    async def fetch_batch(self, batch_id: str) -> Batch:
        """Treat a batch that is not found as expired without results."""
        batch = await self._call_api(lambda: self._sdk.batches.retrieve(batch_id))
        return msgspec.convert(batch.to_dict(), Batch) if batch else Batch(batch_id, "expired")

    async def download_responses(self, batch: Batch) -> dict[str, BatchResponse]:
        """Return the responses by `custom_id`. A request that was not executed may be absent."""
        responses: dict[str, BatchResponse] = {}
        for file_id in batch.result_file_ids:
            responses |= parse_output_file(await self._download_file(file_id), self._endpoint.api_key)
        return responses

    async def delete_file(self, file_id: str) -> None:
        """Ignore errors: the provider deletes batch files after 30 days."""
        with suppress(openai.APIError):
            await self._sdk.files.delete(file_id)

    async def _search_batches(self, file_id: str, uploaded_at: float) -> str | None:
        async for batch in self._sdk.batches.list(limit=100):  # Newest first.
            if batch.input_file_id == file_id:
                return batch.id
            if batch.created_at < uploaded_at - _MAX_CLOCK_SKEW_SECONDS:
                break
        return None

    async def _download_file(self, file_id: str) -> bytes:
        file = await self._call_api(lambda: self._sdk.files.content(file_id))
        return file.content if file else b""

    def _require_batch_support[T](self, response: T | None) -> T:
        if response is None:
            raise LlmUnavailableError(
                f"The LLM at {self._endpoint.host} has no Batch API. Set batch = false under [llm]."
            )
        return response

    async def _call_api[T](self, sdk_call: Callable[[], Awaitable[T]]) -> T | None:
        """Await `sdk_call()` with retries. Return None on HTTP 404."""

        async def run_attempt() -> T | None:
            with self._endpoint.translate_errors(), suppress(openai.NotFoundError):
                return await sdk_call()
            return None

        try:
            return await build_batch_api_retrying()(run_attempt)
        except RequestError as error:
            hint = "Run again: open batches are not submitted twice."
            raise LlmUnavailableError(f"The Batch API at {self._endpoint.host} failed ({error}). {hint}") from None
