"""Helpers for the cache's tests and benchmark."""

from contextlib import contextmanager
from datetime import timedelta
from string.templatelib import Template
from typing import NamedTuple
from unittest.mock import patch

import psycopg

from materialize_pipeline.cache import CacheStore, Document, bucket_id


def make_bucket_id(key, step="step"):
    return bucket_id(step, {}, str(key))


def make_document(document_id, payload=None, source_id="source", **fields):
    return Document(id=str(document_id), source_id=source_id, payload=payload, **fields)


class Statement(NamedTuple):
    text: str
    parameters: dict | None
    """The parameters of a template string are keyed by their expressions."""


@contextmanager
def record_statements():
    """Yield a list that receives each `Statement` executed on an async cursor. BEGIN and COMMIT are not included."""
    statements = []
    original_execute = psycopg.AsyncCursor.execute

    def record_and_execute(cursor, query, params=None, **options):
        if isinstance(query, Template):
            parameters = {interpolation.expression: interpolation.value for interpolation in query.interpolations}
            statements.append(Statement("?".join(query.strings), parameters))
        else:
            statements.append(Statement(query, params))
        return original_execute(cursor, query, params, **options)

    with patch.object(psycopg.AsyncCursor, "execute", record_and_execute):
        yield statements


@contextmanager
def lock_buckets_table(url):
    """Block the cache's statements on the server. Yield a function that returns whether a statement is blocked."""
    with psycopg.connect(url) as connection:
        connection.execute("LOCK materialize_cache.buckets")
        query = "SELECT count(*) FROM pg_locks WHERE relation = 'materialize_cache.buckets'::regclass AND NOT granted"
        yield lambda: connection.execute(query).fetchone()[0] > 0


def shift_cache_times(url, *, days):
    """Shift every write time and access time `days` into the past."""
    age = timedelta(days=days)
    with psycopg.connect(url) as connection:
        connection.execute(t"UPDATE materialize_cache.entities SET last_accessed = last_accessed - {age}")
        connection.execute(t"""
            UPDATE materialize_cache.buckets
            SET written_at = written_at - {age}, last_accessed = last_accessed - {age}""")


class DictionaryStore(CacheStore):
    """A third-party store that implements only the five abstract methods."""

    def __init__(self):
        self.sources, self.documents = {}, {}

    async def get_sources(self, bucket):
        return self.sources.get(bucket)

    async def get_documents(self, bucket):
        return self.documents.get(bucket)

    async def put_sources(self, bucket, sources):
        self.sources[bucket] = list(sources)

    async def put_documents(self, bucket, documents):
        self.documents[bucket] = list(documents)

    async def delete_buckets(self, buckets):
        for bucket in buckets:
            self.sources.pop(bucket, None)
            self.documents.pop(bucket, None)
