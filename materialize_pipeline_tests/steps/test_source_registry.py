import shutil

import pytest

from materialize_pipeline.analytics.status import read_status
from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.progress import Progress
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_fixes, make_issue
from materialize_pipeline_tests.support.repository import Repository
from materialize_pipeline_tests.support.stores import restore_clickhouse, snapshot_clickhouse


class InterruptingProgress(Progress):
    def show_message(self, message):
        raise KeyboardInterrupt


def test_interrupted_sync_keeps_the_sources_that_it_had_not_reached_in_their_order(project):
    sources = [project.write(make_issue("PAY-1", name), name=f"{name}.jsonl") for name in ("c", "b", "a")]
    with pytest.raises(KeyboardInterrupt):
        Pipeline(progress=InterruptingProgress()).sync(sources)
    assert read_status(project.stores).to_do[0] == "Sync 2 sources whose last sync did not finish."

    project.run()
    assert project.fetch_rows("SELECT title FROM work_items") == [("a",)]
    assert read_status(project.stores).to_do == []


def test_unreachable_clone_stays_registered_and_is_read_when_it_returns(project):
    origin = "https://example.org/acme/shop.git"
    repository = Repository(project.directory / "first", origin)
    repository.commit("feat: add checkout", {"a.py": "1\n"})
    shutil.copytree(project.directory / "first", project.directory / "second")
    Pipeline().sync(["first", "second"])

    (project.directory / "first").rename(project.directory / "unmounted")
    Pipeline().sync()
    (project.directory / "unmounted").rename(project.directory / "first")
    repository.commit("fix: round totals", {"a.py": "2\n"})
    Pipeline().sync()

    assert project.fetch_scalar("SELECT count() FROM work_items") == 2
    assert project.fetch_scalar("SELECT count() FROM work_sources") == 2


def test_sources_follow_a_renamed_project_and_naming_them_again_undoes_no_correction(project, monkeypatch):
    project.write(make_issue("PAY-1", "Draft"), *make_fixes(1), name="export.jsonl")
    project.write(make_issue("PAY-1", "Corrected"), name="corrections.jsonl")
    Pipeline().sync(["export.jsonl", "corrections.jsonl"])
    snapshot_before_rename = snapshot_clickhouse(project)
    release_engine()
    directory = project.directory.rename(project.directory.with_suffix(".renamed"))
    variables = {name: value for name, value in project.variables.items() if name != "MATERIALIZE_HOME"}
    project = Project(directory, **variables).enter(monkeypatch)

    project.write(make_issue("PAY-1", "Draft"), *make_fixes(2), name="export.jsonl")
    Pipeline().sync()
    assert project.fetch_scalar("SELECT count() FROM work_items") == 3
    Pipeline().sync(["export.jsonl"])

    assert project.fetch_rows("SELECT title FROM work_items WHERE kind = 'issue'") == [("Corrected",)]
    assert project.fetch_rows("SELECT source FROM work_sources ORDER BY source") == [
        (str(directory / "corrections.jsonl"),),
        (str(directory / "export.jsonl"),),
    ]

    (directory / "corrections.jsonl").unlink()
    restore_clickhouse(project, snapshot_before_rename)
    Pipeline().sync()
    assert project.fetch_rows("SELECT title FROM work_items WHERE kind = 'issue'") == [("Corrected",)]
