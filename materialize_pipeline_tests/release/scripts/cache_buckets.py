"""With `write`, store buckets of both kinds. Always print what those buckets hold, as JSON."""

import asyncio
import json
import os
import sys
from datetime import UTC, datetime

from materialize_pipeline.cache import Document, PostgresCache, Source, bucket_id, cached_step

SOURCE_BUCKET = bucket_id("fetch", {"site": "example.org", "depth": 2}, "/pricing")
DOCUMENT_BUCKET = bucket_id("embed", {"model": "m"}, "page-1")
EMPTY_BUCKET = bucket_id("embed", {"model": "m"}, "page-2")
LAST_MODIFIED = datetime(2026, 1, 5, tzinfo=UTC).isoformat()


async def write_buckets(cache):
    source = Source(id="page-1", payload={"z": "é\0", "a": 2**70}, etag="e1", last_modified=LAST_MODIFIED, version="7")
    await cache.put_sources(SOURCE_BUCKET, [source, Source(id="page-2", payload=None)])
    documents = [Document(id="d2", source_id="page-1", payload=["x"], vector=[0.1, -2.5]), Document(id="d1", payload=1)]
    await cache.put_documents_many({DOCUMENT_BUCKET: documents, EMPTY_BUCKET: []})


async def count_characters(text):
    return [Document(id="length", payload=len(text))]


async def read_buckets(cache):
    step = cached_step(cache, "count", {"unit": "character"}, ["ab"], count_characters, key=str)
    return {
        "sources": [
            [source.id, source.payload, source.etag, source.last_modified, source.version]
            for source in await cache.get_sources(SOURCE_BUCKET)
        ],
        "documents": [
            [document.id, document.payload, document.source_id, document.vector]
            for document in await cache.get_documents(DOCUMENT_BUCKET)
        ],
        "empty_bucket": await cache.get_documents(EMPTY_BUCKET),
        "buckets_with_source": list(await cache.buckets_with_source("page-1")),
        "buckets_with_document": list(await cache.buckets_with_document("d2")),
        "step_results": [[result.item, result.documents[0].payload, result.cached] async for result in step],
    }


async def main():
    async with PostgresCache(os.environ["MATERIALIZE_POSTGRES_URL"]) as cache:
        if sys.argv[1] == "write":
            await write_buckets(cache)
            await read_buckets(cache)  # Stores the cached step's result.
        print(json.dumps(await read_buckets(cache)))


asyncio.run(main())
