"""Digests for change detection."""

import hashlib

import msgspec
from msgspec.structs import replace

from materialize_pipeline.domain.items import Item

_ENCODER = msgspec.json.Encoder()


def compute_digest(value: object) -> str:
    """Hash the JSON encoding of `value`. Digests are stored, so struct keys and field order are part of the format."""
    return hashlib.blake2b(_ENCODER.encode(value), digest_size=10).hexdigest()


def compute_item_digest(item: Item) -> str:
    """Omit the files' `written_*` fields if none is set, as `Item` omits its own defaults. msgspec cannot in arrays."""
    if item.cleared_fields is not None:
        item = replace(item, cleared_fields=None)
    if item.files and all(file.written_added is None and file.written_deleted is None for file in item.files):
        item = replace(item, files=[(file.path, file.added, file.deleted, file.generated) for file in item.files])
    return compute_digest(item)
