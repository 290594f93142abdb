"""Model-based test: compares the cache with a dictionary over random sequences of operations."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from materialize_pipeline.cache import Document, PostgresCache, Source
from materialize_pipeline_tests.support.cache import make_bucket_id

STEP_BY_BUCKET = {make_bucket_id(key, step): step for step in "ab" for key in range(2)}

ids = st.sampled_from(["x", "y", "\0\ud800"])
buckets = st.sampled_from(sorted(STEP_BY_BUCKET))
payloads = st.sampled_from([0, False, 0.0]) | st.dictionaries(ids, st.text(st.characters(), max_size=3), max_size=2)
sources = st.builds(Source, id=ids, payload=payloads, etag=st.none() | ids)
documents = st.builds(Document, id=ids, source_id=ids, payload=payloads, vector=st.sampled_from([None, [], [0.5]]))
puts = st.tuples(st.just("sources"), buckets, st.lists(sources, max_size=4)) | st.tuples(
    st.just("documents"), buckets, st.lists(documents, max_size=4)
)
operations = st.one_of(
    st.tuples(st.just("put"), st.lists(puts, min_size=1, max_size=4)),
    st.tuples(st.just("delete_buckets"), st.lists(buckets, max_size=2)),
    st.tuples(st.just("delete_by_source"), ids),
    st.tuples(st.just("clear"), st.sampled_from("ab")),
    st.tuples(st.just("gc"), st.none()),
)


def apply_to_model(model, operation, argument):
    if operation == "put":
        for kind, bucket, entities in argument:
            model[kind, bucket] = [
                entity
                for index, entity in enumerate(entities)
                if all(entity.id != successor.id for successor in entities[index + 1 :])
            ]
    for (kind, bucket), entities in list(model.items()):
        source_ids = [entity.id if kind == "sources" else entity.source_id for entity in entities]
        if (
            (operation == "delete_buckets" and bucket in argument)
            or (operation == "delete_by_source" and argument in source_ids)
            or (operation == "clear" and STEP_BY_BUCKET[bucket] == argument)
        ):
            del model[kind, bucket]


async def compare_with_model(cache, operation_sequence):
    await cache.clear_all()
    model = {}
    for operation, argument in operation_sequence:
        apply_to_model(model, operation, argument)
        if operation == "put":
            await asyncio.gather(
                *(getattr(cache, f"put_{kind}")(bucket, entities) for kind, bucket, entities in argument)
            )
        else:
            await getattr(cache, operation)(argument)
        for kind in ("sources", "documents"):
            results = await asyncio.gather(*map(getattr(cache, f"get_{kind}"), STEP_BY_BUCKET))
            assert ascii(results) == ascii([model.get((kind, bucket)) for bucket in STEP_BY_BUCKET])
        distinct_entities = {ascii(entity) for entities in model.values() for entity in entities}
        assert (await cache.stats()).entities == len(distinct_entities)


def test_the_cache_matches_a_dictionary_model_and_leaves_no_orphans(url):
    @settings(max_examples=80)
    @given(st.lists(operations, min_size=3, max_size=12))
    def run_example(operation_sequence):
        runner.run(compare_with_model(cache, operation_sequence))

    with asyncio.Runner() as runner:
        cache = runner.run(PostgresCache(url, batch_size=3).__aenter__())
        try:
            run_example()
        finally:
            runner.run(cache.close())
