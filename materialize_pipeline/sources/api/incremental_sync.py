"""One sync of a remote service: scan the changed items, then reconcile the item counts to detect deletions.

A scan can be resumed at any page. It covers only the changes made before it started, so a sync that resumes a scan
also runs a new one.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from materialize_pipeline.domain.items import Item
from materialize_pipeline.sources.api.page_cache import PageCache
from materialize_pipeline.sources.api.service import Page, PageTokenTracker, PaginationError, Service
from materialize_pipeline.sources.contract import SyncBatch, SyncState

ITEMS_PER_BATCH = 1_000
MAX_EMPTY_PAGES = 100
COUNT_OFFSET_TTL = timedelta(days=1)


class Scan(Struct, frozen=True):
    id: str
    started_at: datetime = field(name="began")
    page_token: str = field(default="", name="position")


class CountOffset(Struct, frozen=True):
    """The service's count minus the stored count while in sync. A service may count spam, or omit archived items."""

    count_difference: int = field(name="surplus")
    measured_at: datetime = field(name="measured")


class Cursor(Struct, frozen=True, omit_defaults=True):
    scope: str
    since: datetime | None = None
    """Every change before this time is stored."""
    scan: Scan | None = field(default=None, name="walk")
    """The unfinished scan, if any."""
    count_offset: CountOffset | None = field(default=None, name="unlisted")


class IncrementalSync:
    def __init__(self, service: Service, page_cache: PageCache, stored: SyncState) -> None:
        self._service = service
        self._page_cache = page_cache
        self._stored_ids = set(stored.get_ids())
        self._cursor = Cursor(service.scope)
        with suppress(msgspec.DecodeError):
            if (cursor := msgspec.json.decode(stored.cursor, type=Cursor)).scope == service.scope:
                self._cursor = cursor

    def iter_batches(self) -> Iterator[SyncBatch]:
        if self._cursor.scan:
            self._service.fetch_server_time()  # Verifies access.
            # If the page token has expired, the new scan below covers the same changes.
            with suppress(PaginationError):
                yield from self._run_scan(self._cursor.scan)
        if self._cursor.since:
            yield from self._run_new_scan()
            if not (yield from self._reconcile_counts()):
                return
            self._cursor = Cursor(self._service.scope)  # An item was missed, so start a full scan.
        yield from self._run_new_scan()
        yield from self._run_new_scan()  # Reads the items that changed during the full scan.
        if missed_id := (yield from self._reconcile_counts()):
            raise PaginationError(self._service.label, f"{missed_id} is missing")

    def _run_new_scan(self) -> Iterator[SyncBatch]:
        scan = Scan(uuid4().hex, self._service.fetch_server_time())
        # Store the scan's id before the first fetch: a later sync needs it to find the cached pages.
        yield self._advance_cursor(replace(self._cursor, scan=scan))
        yield from self._run_scan(scan)

    def _run_scan(self, scan: Scan) -> Iterator[SyncBatch]:
        items: list[Item] = []
        notes: list[str] = []
        for page in self._iter_pages(scan):
            items += page.items
            notes += page.notes
            if page.next_page_token is None:
                cursor = replace(self._cursor, since=scan.started_at - self._service.max_index_lag, scan=None)
            elif len(items) >= ITEMS_PER_BATCH:
                cursor = replace(self._cursor, scan=replace(scan, page_token=page.next_page_token))
            else:
                continue
            self._stored_ids.update(item.id for item in items)
            yield replace(self._advance_cursor(cursor), items=items, notes=notes)
            self._page_cache.delete_served_pages()
            items, notes = [], []

    def _iter_pages(self, scan: Scan) -> Iterator[Page]:
        fetch_page = partial(self._service.fetch_changes, self._cursor.since)
        token_tracker = PageTokenTracker(self._service.label)
        page_token: str | None = scan.page_token
        empty_page_count = 0
        while page_token is not None:
            token_tracker.visit(page_token)
            if empty_page_count > MAX_EMPTY_PAGES:
                raise PaginationError(
                    self._service.label, f"pagination loop, {empty_page_count} consecutive empty pages"
                )
            page = self._page_cache.get_or_fetch(scan.id, page_token, fetch_page)
            yield page
            page_token, empty_page_count = page.next_page_token, 0 if page.items else empty_page_count + 1

    def _reconcile_counts(self) -> Generator[SyncBatch, None, str | None]:
        """Remove deleted items, searching only until the counts match. Return an id that the scans missed."""
        since, offset = self._cursor.since, self._cursor.count_offset
        assert since
        if offset and since - offset.measured_at > COUNT_OFFSET_TTL:
            offset = None
        expected_difference = offset.count_difference if offset else 0
        count_difference = self._service.count_items() - len(self._stored_ids)
        if count_difference == expected_difference:
            return None
        deleted_ids: list[str] = []
        for difference in self._service.find_differences(self._stored_ids, count_difference):
            if difference.updated_at is None:
                deleted_ids.append(difference.item_id)
                count_difference += 1
            elif difference.updated_at < since:
                return difference.item_id
            else:
                count_difference -= 1  # Created after the scan. The next sync reads it.
            if count_difference == expected_difference:
                break
        else:
            offset = CountOffset(count_difference, since) if count_difference else None
        yield replace(self._advance_cursor(replace(self._cursor, count_offset=offset)), removed=deleted_ids)
        return None

    def _advance_cursor(self, cursor: Cursor) -> SyncBatch:
        """Make `cursor` current, and return an empty batch that stores it."""
        self._cursor = cursor
        return SyncBatch(items=(), cursor=msgspec.json.encode(cursor).decode())
