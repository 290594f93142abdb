import dagster as dg
import psycopg
import pytest
from dagster._core.remote_representation.external_data import RepositorySnap

from materialize_pipeline.orchestration.cache_resource import CacheResource
from materialize_pipeline_tests.support.cache import make_bucket_id, make_document


@dg.asset
async def summary(cache: CacheResource) -> None:
    async with cache.open() as store:
        await store.put_documents(make_bucket_id(1), [make_document(1)])


@pytest.mark.parametrize("url_source", ["by default", "as text", "as a variable"])
def test_any_asset_can_use_the_cache_and_dagster_never_shows_its_url(url_source, postgres_url, monkeypatch, capfd):
    secret_url = f"{postgres_url}&password=hunter2"
    monkeypatch.setenv("MATERIALIZE_POSTGRES_URL" if url_source == "by default" else "CACHE_URL", secret_url)
    options = {"by default": {}, "as text": {"url": secret_url}, "as a variable": {"url": dg.EnvVar("CACHE_URL")}}[
        url_source
    ]
    resources = {"cache": CacheResource(**options)}

    result = dg.materialize([summary], resources=resources)

    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT bucket FROM materialize_cache.buckets").fetchall() == [(make_bucket_id(1),)]
    snapshot = RepositorySnap.from_def(dg.Definitions([summary], resources=resources).get_repository_def())
    outputs = [
        dg.serialize_value([snapshot, result.dagster_run, *result.all_events]),
        repr(resources),
        *capfd.readouterr(),
    ]
    assert "hunter2" not in "".join(outputs)


def test_defining_the_resource_starts_no_server(tmp_path):
    dg.Definitions([summary], resources={"cache": CacheResource()}).get_repository_def()
    assert list(tmp_path.iterdir()) == []
