import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest

from materialize_pipeline.cache import CacheError, CacheInputError, Header, Source, bucket_id
from materialize_pipeline_tests.support.cache import DictionaryStore, make_bucket_id, make_document


@pytest.fixture(params=["postgres", "dictionary"])
def store(request, cache):
    return cache if request.param == "postgres" else DictionaryStore()


async def test_bulk_reads_return_one_result_per_requested_bucket(store):
    page = Source(id="page", payload=[1], etag='"e"', last_modified="Mon, 02 Mar 2026 09:00:00 GMT", version="7")
    await store.put_sources_many({make_bucket_id("hit"): [page], make_bucket_id("empty"): []})
    await store.put_documents_many(
        {make_bucket_id("hit"): [make_document(2), make_document(1)], make_bucket_id("empty"): []}
    )
    requested_buckets = [make_bucket_id(key) for key in ("miss", "hit", "empty", "hit")]

    assert await store.get_sources_many(requested_buckets) == [None, [page], [], [page]]
    assert await store.get_documents_many(requested_buckets) == [
        None,
        [make_document(2), make_document(1)],
        [],
        [make_document(2), make_document(1)],
    ]
    assert [header and header.size for header in await store.get_source_headers(requested_buckets)] == [None, 1, 0, 1]
    assert [header and header.size for header in await store.get_document_headers(requested_buckets)] == [None, 2, 0, 2]
    assert await store.get_documents_many([]) == []


async def test_sources_and_documents_are_stored_separately_and_deleted_together(store):
    await store.put_sources(make_bucket_id(1), [Source(id="a", payload=1)])
    assert await store.get_documents(make_bucket_id(1)) is None
    await store.put_documents_many({make_bucket_id(1): [make_document("a")], make_bucket_id(2): [make_document("a")]})

    await store.delete_buckets([make_bucket_id(1), make_bucket_id("never written")])

    assert await store.get_sources(make_bucket_id(1)) is None
    assert await store.get_documents_many([make_bucket_id(1), make_bucket_id(2)]) == [None, [make_document("a")]]


async def test_max_age_uses_the_headers_of_a_custom_store_and_fails_without_ages():
    class StoreWithAges(DictionaryStore):
        async def get_document_headers(self, buckets):
            return [Header(0, timedelta(days=int(bucket))) for bucket in buckets]

    store_with_ages, store_without_ages = StoreWithAges(), DictionaryStore()
    for store in (store_with_ages, store_without_ages):
        await store.put_documents_many({"1": [], "3": []})

    assert await store_with_ages.get_documents_many(["1", "3"], max_age=timedelta(days=2)) == [[], None]
    with pytest.raises(CacheError, match="max_age"):
        await store_without_ages.get_documents_many(["1"], max_age=timedelta(days=2))


def test_bucket_ids_are_stable_across_releases():
    assert bucket_id("summarize", {"model": "m"}, "item-1") == "summarize:bde8bff8580e72e2581ae9574b8f68ed"


def test_bucket_ids_depend_only_on_the_content_of_their_arguments():
    @dataclass
    class Config:
        b: set
        a: int

    assert bucket_id("s", {"a": 1, "b": ["x", "y", "z"]}, "k") == bucket_id("s", Config({"z", "y", "x"}, 1), "k")
    argument_lists = [
        ("s", 1, "23"),
        ("s", 12, "3"),
        ("t", 1, "23"),
        ("s", "1", "23"),
        ("s", 1, "23\0"),
        ("s", 1, "\ud800"),
    ]
    assert len({bucket_id(*arguments) for arguments in argument_lists}) == len(argument_lists)


@pytest.mark.parametrize("arguments", [("", {}), ("a\0", {}), ("s" * 201, {}), ("s", object()), ("s", {}, 7)])
def test_invalid_bucket_id_arguments_are_rejected(arguments):
    with pytest.raises(CacheInputError):
        bucket_id(*arguments)


@pytest.mark.parametrize("module", ["cache", "cache.errors", "cache.packing", "cli.cache"])
def test_importing_the_interface_does_not_load_psycopg(module):
    code = f"import sys, materialize_pipeline.{module}; print('psycopg' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
