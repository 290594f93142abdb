"""Both stores on external servers, with ClickHouse reached over HTTP."""

from urllib.parse import urlsplit

import pytest

from materialize_pipeline.errors import PipelineError
from materialize_pipeline.warehouse import client
from materialize_pipeline_tests.support.daemon import FULL_CYCLE, Daemon
from materialize_pipeline_tests.support.records import make_commit, make_fixes
from materialize_pipeline_tests.support.workload import write_workload


@pytest.mark.slow
def test_server_produces_the_same_views_as_the_embedded_engine(new_project, configured_llm, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "INSERT_BYTES", 20_000)  # Publishes the graph through a staging table.
    source = write_workload(tmp_path / "work.jsonl", 20)
    special_commit = make_commit("fix: 100% of 'naïve' \\ %(x)s {y:String} 日本語")
    embedded_project = new_project()
    embedded_project.run(source, embedded_project.write(special_commit))
    expected = embedded_project.snapshot_views()

    project = new_project(over_http=True)
    project.run(source)
    with project.open_instance() as instance:
        daemon = Daemon(project, instance, monkeypatch)
        daemon.sync(special_commit)
        assert daemon.run_until_idle() == FULL_CYCLE
    assert project.snapshot_views() == expected
    assert not (project.directory / ".materialize" / "clickhouse" / "data").exists()


def test_authentication_error_omits_the_password(new_project, monkeypatch):
    project = new_project(over_http=True)
    url = urlsplit(project.variables["MATERIALIZE_CLICKHOUSE_URL"])
    invalid_url = url._replace(netloc=f"analyst:not-this-9913@{url.netloc.rpartition('@')[2]}")
    monkeypatch.setenv("MATERIALIZE_CLICKHOUSE_URL", invalid_url.geturl())
    with pytest.raises(PipelineError, match=r"(?s)Authentication failed.*MATERIALIZE_CLICKHOUSE_URL") as caught:
        project.run(project.write(*make_fixes(1)))
    assert "not-this-9913" not in str(caught.value)
