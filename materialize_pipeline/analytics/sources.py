"""The sync state of the registered sources."""

from datetime import datetime

from msgspec import Struct

from materialize_pipeline.sources.registry import find_missing_sources, list_dry_run_sources
from materialize_pipeline.steps.sync import MISSING_SOURCE_NOTE
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.syncs import list_source_statuses

DRY_RUN_NOTE = "Only a dry run has named it. None of its text is sent to an LLM until `run` or `sync` names it."


class SourceSummary(Struct, frozen=True):
    name: str
    synced_at: datetime | None
    messages: list[str]
    """The notes and the error of the last sync, and notes on a missing path and on a dry-run source."""


def list_source_summaries(warehouse: Warehouse) -> list[SourceSummary]:
    summaries, dry_run_sources = [], list_dry_run_sources(warehouse)
    for status in list_source_statuses(warehouse):
        missing_note = MISSING_SOURCE_NOTE if find_missing_sources([status.source]) else ""
        dry_run_note = DRY_RUN_NOTE if status.source in dry_run_sources else ""
        messages = [message for message in (*status.notes, status.error, missing_note, dry_run_note) if message]
        summaries.append(SourceSummary(status.source, status.synced_at, messages))
    return summaries
