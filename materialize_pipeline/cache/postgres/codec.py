"""Encodes sources and documents as stored bytes, and decodes them."""

import json
import struct
from collections.abc import Iterable

from msgspec import Struct

from materialize_pipeline.cache.buckets import compute_digest, encode_text
from materialize_pipeline.cache.errors import CacheInputError
from materialize_pipeline.cache.records import Document, EntityKind, Source, deduplicate_entities

MAX_ENTITY_BYTES = 256 * 2**20
MAX_BUCKET_ENTITIES = 1_000_000

type StoredEntity = tuple[bytes, bytes | None]
"""An entity's JSON body, and its vector as little-endian doubles."""

# The standard library's JSON codec, because msgspec rejects lone surrogates and encodes NaN as null.
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode_json = json.JSONDecoder().raw_decode


class EntityRow(Struct, frozen=True, gc=False):
    """A row of the `entities` table."""

    digest: str
    id_digest: str
    source_digest: str | None
    body: bytes
    vector: bytes | None

    @property
    def byte_count(self) -> int:
        return len(self.body) + len(self.vector or b"")


def compute_id_digest(kind: EntityKind, entity_id: str) -> str:
    return compute_digest(kind.encode() + encode_text(entity_id))


def encode_sources(sources: Iterable[Source]) -> list[EntityRow]:
    return [
        _encode_entity("source", source, source.id, [source.payload, source.etag, source.last_modified, source.version])
        for source in _validate_entity_count(deduplicate_entities(sources, Source))
    ]


def encode_documents(documents: Iterable[Document]) -> list[EntityRow]:
    return [
        _encode_entity("document", document, document.source_id, [document.payload, document.source_id])
        for document in _validate_entity_count(deduplicate_entities(documents, Document))
    ]


def decode_sources(entities: list[StoredEntity] | None) -> list[Source] | None:
    return None if entities is None else [_decode_source(body) for body, _ in entities]


def decode_documents(entities: list[StoredEntity] | None) -> list[Document] | None:
    return None if entities is None else [_decode_document(body, vector) for body, vector in entities]


def _validate_entity_count[Entity](entities: list[Entity]) -> list[Entity]:
    if len(entities) > MAX_BUCKET_ENTITIES:
        raise CacheInputError(
            f"A bucket can contain at most {MAX_BUCKET_ENTITIES:,} entities, got {len(entities):,}. Split the bucket."
        )
    return entities


def _encode_entity(
    kind: EntityKind, entity: Source | Document, source_id: str | None, fields: list[object]
) -> EntityRow:
    vector = entity.vector if isinstance(entity, Document) else None
    try:
        body = encode_text(_encode_json([entity.id, *fields]))
        packed_vector = None if vector is None else struct.pack(f"<{len(vector)}d", *vector)
    except (TypeError, ValueError, RecursionError, struct.error) as error:
        raise CacheInputError(
            f"Cannot encode {kind} {entity.id[:80]!r}: {error}. "
            "payload must be JSON-serializable, and vector must contain only numbers."
        ) from None
    # JSON contains no NUL byte, so the separator makes the concatenation unambiguous.
    content = body if packed_vector is None else body + b"\0" + packed_vector
    if len(content) > MAX_ENTITY_BYTES:
        raise CacheInputError(
            f"Cannot store {kind} {entity.id[:80]!r}: "
            f"its {len(content):,} bytes exceed the limit of {MAX_ENTITY_BYTES >> 20} MiB."
        )
    source_digest = None if source_id is None else compute_id_digest("source", source_id)
    return EntityRow(compute_digest(content), compute_id_digest(kind, entity.id), source_digest, body, packed_vector)


def _decode_source(body: bytes) -> Source:
    (source_id, payload, etag, last_modified, version), _ = _decode_json(body.decode("utf-8", "surrogatepass"))
    return Source(id=source_id, payload=payload, etag=etag, last_modified=last_modified, version=version)


def _decode_document(body: bytes, packed_vector: bytes | None) -> Document:
    (document_id, payload, source_id), _ = _decode_json(body.decode("utf-8", "surrogatepass"))
    vector = None if packed_vector is None else list(struct.unpack(f"<{len(packed_vector) // 8}d", packed_vector))
    return Document(id=document_id, source_id=source_id, payload=payload, vector=vector)
