"""Each source's manifest: the id and digest of every item that it has synced. It shows what ClickHouse has lost."""

from collections.abc import Mapping
from compression import zstd

import msgspec

from materialize_pipeline.postgres.connection import Connection


def read_manifest_versions(connection: Connection) -> dict[str, int]:
    return dict(connection.execute("SELECT source, version FROM materialize.source_manifests").fetchall())


def read_manifest(connection: Connection, source: str) -> dict[str, str]:
    query = t"SELECT digests FROM materialize.source_manifests WHERE source = {source}"
    row = connection.execute(query, binary=True).fetchone()
    return msgspec.msgpack.decode(zstd.decompress(row[0]), type=dict[str, str]) if row else {}


def write_manifest(connection: Connection, source: str, version: int, digests: Mapping[str, str]) -> None:
    compressed = zstd.compress(msgspec.msgpack.encode(digests), level=1)
    connection.execute(t"""
        INSERT INTO materialize.source_manifests VALUES ({source}, {version}, {compressed:b})
        ON CONFLICT (source) DO UPDATE SET version = excluded.version, digests = excluded.digests""")


def delete_manifest(connection: Connection, source: str) -> None:
    connection.execute(t"DELETE FROM materialize.source_manifests WHERE source = {source}")
