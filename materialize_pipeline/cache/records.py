"""The cached entity types, and the result types of the cache's API."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from materialize_pipeline.cache.errors import CacheInputError

type EntityKind = Literal["source", "document"]


class Source(Struct, frozen=True, kw_only=True):
    """A fetched resource, with the validators that a conditional request needs."""

    id: str
    payload: Any
    """Any JSON value."""
    etag: str | None = None
    last_modified: str | None = None
    version: str | None = None
    """Any other validator, such as a revision, a cursor or a checksum."""


class Document(Struct, frozen=True, kw_only=True):
    """One output of a transform."""

    id: str
    source_id: str | None = None
    """The source it was derived from. Deleting that source deletes every bucket that contains this document."""
    payload: Any
    """Any JSON value."""
    vector: Sequence[float] | None = None
    """Converted to a list, so that a document equals its stored copy for any input sequence type."""

    def __post_init__(self) -> None:
        if self.vector is not None and type(self.vector) is not list:
            force_setattr(self, "vector", list(self.vector))


def deduplicate_entities[Entity: (Source, Document)](
    entities: Iterable[Entity], entity_type: type[Entity]
) -> list[Entity]:
    """Keep the last occurrence of each id, at the position of that occurrence. Reject any other `entity_type`."""
    entities_by_id: dict[str, Entity] = {}
    for entity in entities:
        if not isinstance(entity, entity_type):
            raise CacheInputError(f"Expected a {entity_type.__name__}, got {type(entity).__name__}.")
        if not isinstance(entity.id, str):
            raise CacheInputError(f"{entity_type.__name__}.id must be a str, got {type(entity.id).__name__}.")
        entities_by_id.pop(entity.id, None)
        entities_by_id[entity.id] = entity
    return list(entities_by_id.values())


class Header(Struct, frozen=True):
    """A bucket's metadata, without its payloads."""

    size: int
    """The number of entities."""
    age: timedelta | None = None
    """The time since the last write, by the store's clock. None if the store does not record it."""


class StepResult[Item](Struct, frozen=True):
    """The result of a cached step for one item."""

    item: Item
    documents: list[Document] | None
    """None if `compute` returned no result for the item. Nothing was cached in that case."""
    cached: bool


class Removed(Struct, frozen=True):
    """The counts of a deletion. A dry run counts only buckets."""

    steps: dict[str, int]
    """The number of deleted buckets, by step name."""
    entities: int = 0

    @property
    def buckets(self) -> int:
        return sum(self.steps.values())


class StepStats(Struct, frozen=True):
    step: str
    kind: EntityKind
    buckets: int
    empty_buckets: int
    entities: int
    """An entity is counted once for each bucket that contains it."""
    first_written: datetime
    last_written: datetime


class Stats(Struct, frozen=True):
    steps: list[StepStats]
    entities: int
    """The number of distinct entities."""
    disk_bytes: int
