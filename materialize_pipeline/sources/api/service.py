"""The interface between the incremental sync and a remote service."""

from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from typing import Protocol

from msgspec import Struct, field

from materialize_pipeline.domain.items import Item
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.text import quote_value


class PaginationError(PipelineError):
    def __init__(self, service_label: str, cause: str) -> None:
        super().__init__(
            f"{service_label} returned an incomplete listing: {cause}. The items received are stored; sync again."
        )


class PageTokenTracker:
    """Detects a pagination loop within one listing."""

    def __init__(self, service_label: str) -> None:
        self._service_label = service_label
        self._visited_tokens: set[str] = set()

    def visit(self, page_token: str) -> None:
        if page_token in self._visited_tokens:
            raise PaginationError(self._service_label, f"pagination loop, token {quote_value(page_token)} repeated")
        self._visited_tokens.add(page_token)


class Page(Struct, frozen=True):
    """Stored in the page cache."""

    items: list[Item]
    next_page_token: str | None = field(name="next")
    """None on the last page."""
    notes: tuple[str, ...] = ()


class Difference(Struct, frozen=True):
    """An item that exists either in the store or on the service, but not in both."""

    item_id: str
    updated_at: datetime | None
    """The item's update time on the service, or None if the service confirms that it was deleted or moved."""


class Service(Protocol):
    label: str
    """Names the service in messages."""
    scope: str
    """Identifies the URL and options. A cursor with another scope is discarded, which causes a full scan."""
    max_index_lag: timedelta
    """The longest delay before a change appears in a listing."""

    def fetch_server_time(self) -> datetime:
        """Return the service's clock time. Also verifies that the credentials can read the project."""

    def fetch_changes(self, since: datetime | None, page_token: str) -> Page:
        """Return a page of the items updated at or after `since`. The first page's token is the empty string."""

    def count_items(self) -> int: ...

    def find_differences(self, stored_ids: Set[str], count_difference: int) -> Iterator[Difference]:
        """Yield lazily, newest item first. `count_difference` is `count_items()` minus the number of stored ids."""

    def close(self) -> None: ...
