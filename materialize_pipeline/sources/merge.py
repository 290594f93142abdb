"""Merges the records that several sources, and successive exports to one file, have for one item.

The result is independent of the sync order, except among files without update times, where the latest write wins.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.domain.digests import compute_digest, compute_item_digest
from materialize_pipeline.domain.items import Item
from materialize_pipeline.sources.contract import SourceRank

_UNSET_VALUES = {field.name: field.default for field in msgspec.structs.fields(Item) if not field.required}


class SourceRecord(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One source's version of an item. It is stored as an array, so the field order is fixed."""

    source: str
    rank: SourceRank
    version: int
    """When this record was first stored. Orders the records of files that have no update times."""
    digest: str
    item: Item
    earlier: tuple[tuple[int, Item], ...] = ()
    """The versions and items of the file's earlier exports that have fields which `item` lacks, latest first."""


decode_records = msgspec.json.Decoder(list[SourceRecord]).decode


def update_file_record(stored: SourceRecord, new: SourceRecord) -> SourceRecord:
    """Return a file's record after it supplied `new`. An older export overwrites nothing, and omission erases nothing.

    Return `stored` itself if `new` adds nothing.
    """
    stored_time, new_time = stored.item.updated_at, new.item.updated_at
    is_older = bool(stored_time and new_time and new_time < stored_time)
    is_new_complete, is_stored_complete = new.item.cleared_fields is None, stored.item.cleared_fields is None
    if is_older and (is_new_complete or is_stored_complete):
        return stored
    if is_new_complete or stored.item.kind not in ("issue", "pr"):
        return new
    new = replace(new, item=replace(new.item, updated_at=new_time or stored_time))
    stored_exports = list(_iter_exports([stored]))
    if new.item.updated_at == stored_time and _merge_exports([new, *stored_exports]) == _merge_exports(stored_exports):
        if is_stored_complete or _list_known_fields(new.item) <= _list_known_fields(stored.item):
            return stored
        new = replace(new, version=stored.version)  # Repeating the same values must not undo another file's correction.
    latest, *earlier = _drop_superseded([new, *stored_exports])
    items = [export.item for export in (latest, *earlier)]
    if items == [export.item for export in stored_exports]:
        return stored
    digest = compute_digest(items) if earlier else compute_item_digest(latest.item)
    return replace(latest, digest=digest, earlier=tuple((export.version, export.item) for export in earlier))


def merge_repeated_exports(items: Iterable[Item]) -> Iterator[Item]:
    """Yield one item for each id of an export, which can be a concatenation of exports of different ages and fields."""
    exported_items: dict[str, Item] = {}
    for item in items:
        previous = exported_items.pop(item.id, None)
        if item.cleared_fields is None:
            yield item
        elif previous:
            first, second = (
                SourceRecord("", SourceRank.FILE, index, "", part) for index, part in enumerate((previous, item))
            )
            merged_item = merge_records([update_file_record(first, second)])
            cleared_fields = {*(previous.cleared_fields or ()), *item.cleared_fields} - _list_set_fields(merged_item)
            exported_items[item.id] = replace(merged_item, cleared_fields=tuple(sorted(cleared_fields)))
        else:
            exported_items[item.id] = item
    yield from exported_items.values()


def merge_records(records: Sequence[SourceRecord]) -> Item:
    """Take each field from the record with the highest precedence that sets or clears it."""
    if len(records) == 1 and not records[0].earlier:
        return records[0].item
    if deletions := [record for record in records if record.item.kind == "delete"]:
        deletion = max(deletions, key=lambda record: record.version)
        records = [
            record for record in records if record.rank is not SourceRank.FILE or record.version > deletion.version
        ]
        if all(record.rank is not SourceRank.FILE for record in records):
            return deletion.item
    return _merge_exports(_iter_exports(records))


def _merge_exports(records: Iterable[SourceRecord]) -> Item:
    """`records` have no `earlier` exports."""
    ranked_records = _apply_cleared_fields(sorted(records, key=_compute_precedence, reverse=True))
    items = [record.item for record in ranked_records]
    fields = {
        name: next(
            (value for item in items if (value := getattr(item, name)) not in (None, "")), getattr(items[0], name)
        )
        for name in Item.__struct_fields__
    }
    fields |= {name: _merge_id_lists(ranked_records, name) for name in ("closes", "commits")}
    if items[0].kind == "commit" and items[0].title:  # Title and body are one message, whose body may be empty.
        fields["body"] = items[0].body
    if any(item.kind == "pr" for item in items):  # Some exports cannot distinguish a pull request from an issue.
        fields["kind"] = "pr"
        fields["done"] = any(item.done for item in items) or fields["done"]  # A merge is irreversible.
    if fields["done"] is False:
        fields["closed_at"] = items[0].closed_at
    elif fields["kind"] == "issue" and fields["closed_at"]:  # A later export can have a status that is not recognized.
        fields["done"] = True
    parent_titles = (item.parent_title for item in items if item.parent in ("", fields["parent"]))
    return replace(Item(**fields), parent_title=next(filter(None, parent_titles), ""), cleared_fields=None)


def _iter_exports(records: Iterable[SourceRecord]) -> Iterator[SourceRecord]:
    """Yield each record, and each of its earlier exports as a record."""
    for record in records:
        yield replace(record, earlier=()) if record.earlier else record
        for version, item in record.earlier:
            yield SourceRecord(record.source, record.rank, version, "", item)


def _apply_cleared_fields(ranked_records: Sequence[SourceRecord]) -> list[SourceRecord]:
    """Unset each field that a later export has cleared."""
    records = list(ranked_records)
    for index, later in enumerate(ranked_records):
        if later.item.cleared_fields:
            unset_values = {name: _UNSET_VALUES[name] for name in later.item.cleared_fields}
            records[index + 1 :] = [
                replace(record, item=replace(record.item, **unset_values)) if _supersedes(later, record) else record
                for record in records[index + 1 :]
            ]
    return records


def _supersedes(later: SourceRecord, record: SourceRecord) -> bool:
    """Another source complements an export, unless it is a file with an earlier update time."""
    later_time, time = later.item.updated_at, record.item.updated_at
    is_older_file = record.rank is SourceRank.FILE and bool(later_time and time and time < later_time)
    return later.source == record.source or is_older_file


def _drop_superseded(exports: Iterable[SourceRecord]) -> list[SourceRecord]:
    """Return the exports that decide a field, latest first."""
    deciding_exports: list[SourceRecord] = []
    known_fields: set[str] = set()
    for export in sorted(exports, key=_compute_precedence, reverse=True):
        if not (fields := _list_known_fields(export.item)) <= known_fields:
            deciding_exports.append(export)
            known_fields |= fields
    return deciding_exports


def _list_set_fields(item: Item) -> set[str]:
    return {name for name in Item.__struct_fields__ if getattr(item, name) not in (None, "")}


def _list_known_fields(item: Item) -> set[str]:
    return _list_set_fields(item).union(item.cleared_fields or ())


def _compute_precedence(record: SourceRecord) -> tuple[bool, SourceRank, float, int, str]:
    """Return the sort key: git first for commits, then by rank, update time and, for files, write order."""
    item = record.item
    return (
        item.kind == "commit" and record.rank is SourceRank.GIT,
        record.rank,
        item.updated_at.timestamp() if item.updated_at else 0,
        record.version if record.rank is SourceRank.FILE else 0,
        record.source,
    )


def _merge_id_lists(ranked_records: Sequence[SourceRecord], field_name: str) -> tuple[str, ...] | None:
    """Return the union of each rank's first list. Ranks complement each other; a newer file replaces an older one."""
    ids_by_rank: dict[SourceRank, tuple[str, ...]] = {}
    for record in ranked_records:
        if (ids := getattr(record.item, field_name)) is not None:
            ids_by_rank.setdefault(record.rank, ids)
    return tuple(dict.fromkeys(item_id for ids in ids_by_rank.values() for item_id in ids)) if ids_by_rank else None
