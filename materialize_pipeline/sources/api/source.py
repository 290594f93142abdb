"""The base class of the sources that read a remote service."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.api.service import Service
from materialize_pipeline.sources.contract import SourceRank, SyncBatch, SyncState
from materialize_pipeline.sources.decoding import format_decode_error


class ApiSource(ABC):
    rank = SourceRank.API

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self._settings = settings

    def is_unchanged(self, cursor: str) -> bool:
        return False

    def read(self, stored: SyncState) -> Iterator[SyncBatch]:
        # Deferred: both modules import psycopg.
        from materialize_pipeline.sources.api.incremental_sync import IncrementalSync
        from materialize_pipeline.sources.api.page_cache import open_page_cache

        with closing(self._open_service()) as service:
            try:
                with open_page_cache(self.name, self._settings) as page_cache:
                    yield from IncrementalSync(service, page_cache, stored).iter_batches()
            except ValueError as error:
                raise PipelineError(
                    f"{service.label} returned an invalid API response ({format_decode_error(error)}). "
                    "Check its URL, and any proxy or login page in front of it."
                ) from None

    @abstractmethod
    def _open_service(self) -> Service: ...
