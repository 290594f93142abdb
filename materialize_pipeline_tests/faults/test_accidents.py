"""Any order of ordinary accidents, crashes and store losses ends as one clean run does, with nothing paid twice."""

import os
import random
import shutil

import pytest

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline_tests.faults import crash_worker
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.history import History
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_commit
from materialize_pipeline_tests.support.repository import Repository
from materialize_pipeline_tests.support.stores import (
    lose_clickhouse,
    lose_postgres,
    restore_clickhouse,
    snapshot_clickhouse,
)

SETTINGS = '[[rules]]\ntitle = "confidential"\ncategory = "risk.compliance"\n'
SOURCES = ["app", "mirror", "records.jsonl", "jira.csv"]
FULL_EXPORT = (
    "Issue key,Summary,Description,Resolved,Updated\nOPS-1,Rotate keys,Yearly,2026-03-02 10:00,2026-03-02 10:00\n"
)
NARROW_EXPORT = "Issue key,Summary,Updated\nOPS-1,Rotate keys,2026-03-02 10:00\n"
OLD_EXPORT = "Issue key,Summary,Description,Resolved,Updated\nOPS-1,Draft,,,2026-01-01 10:00\n"
ORIGIN_URL = "https://example.org/acme/app.git"
"""Gives both clones one repository name. It is never fetched."""
OVERRIDE = {"OPS-1": {"risk.security": 1.0}}


class AccidentScenario:
    """A git work tree that holds two clones of one repository, a record file and a Jira export."""

    def __init__(self, project, upstream, seed, monkeypatch):
        variables = {name: value for name, value in project.variables.items() if name != "MATERIALIZE_HOME"}
        self.project, self.upstream, self.monkeypatch = project, upstream, monkeypatch
        self.project.variables = variables
        monkeypatch.delenv("MATERIALIZE_HOME")
        self.history, self.rng, self.change_count = History(seed), random.Random(seed), 0
        self.work_tree = Repository(project.directory)
        upstream.commit("chore: start")
        self.create_inputs(project)
        self.change_data()
        Pipeline().sync(SOURCES)
        project.stores.save_user_settings("override", OVERRIDE)
        self.run()
        self.old_snapshot = snapshot_clickhouse(project)

    def create_inputs(self, project):
        project.configure(SETTINGS)
        project.write(*self.history.records.values())
        (project.directory / "jira.csv").write_text(FULL_EXPORT)
        for name in "app", "mirror":
            self.clone(project.directory / name)

    def clone(self, path, *options):
        shutil.rmtree(path, ignore_errors=True)
        self.upstream.run_git("clone", "--quiet", *options, self.upstream.path.as_uri(), path)
        self.upstream.run_git("-C", path, "remote", "set-url", "origin", ORIGIN_URL)

    def fetch(self, *options):
        self.run_git("fetch", "--quiet", *options, self.upstream.path.as_uri(), "main:refs/remotes/origin/main")

    def run_git(self, *arguments):
        self.upstream.run_git("-C", self.project.directory / "app", *arguments)

    def run(self):
        assert self.project.run(model="m").tally.unfinished == 0

    def change_data(self):
        self.change_count += 1
        self.history.apply_changes(4)
        self.history.records["secret"] = make_commit("confidential merger", repo="acme/legal")
        self.project.write(*self.history.records.values())
        self.upstream.commit(f"fix: repair step {self.change_count}")
        self.fetch()

    def inject_old_checkout(self):
        self.run_git("checkout", "--quiet", "--detach", "main")

    def inject_unpushed_branch(self):
        self.run_git("checkout", "--quiet", "-b", "topic")
        self.run_git("commit", "--quiet", "--allow-empty", "--message", "feat: unpushed experiment")

    def inject_shallow_clone(self):
        self.run()
        for name in "app", "mirror":
            self.clone(self.project.directory / name, "--depth=1")
        self.run()
        assert self.project.fetch_scalar("SELECT count() FROM work_items WHERE title = 'chore: start'") == 1
        self.fetch("--unshallow")
        self.clone(self.project.directory / "mirror")

    def inject_lost_git_directory(self):
        git_directory = self.project.directory / "app" / ".git"
        moved_directory = git_directory.rename(self.upstream.path.with_name("moved.git"))
        with pytest.raises(InputError, match="app"):
            self.run()
        moved_directory.rename(git_directory)

    def inject_unreachable_clone(self):
        moved_directory = (self.project.directory / "app").rename(self.upstream.path.with_name("unmounted"))
        self.run()
        moved_directory.rename(self.project.directory / "app")

    def inject_worse_exports(self):
        for text in NARROW_EXPORT, OLD_EXPORT, FULL_EXPORT:
            (self.project.directory / "jira.csv").write_text(text)
            Pipeline().sync()
            assert self.project.fetch_rows("SELECT body FROM work_items WHERE item_id = 'OPS-1'") == [("Yearly",)]

    def inject_git_clean(self):
        release_engine()
        self.work_tree.run_git("add", "materialize.toml", "records.jsonl", "jira.csv")
        self.work_tree.run_git("clean", "-fdx")
        assert self.project.fetch_scalar("SELECT count() FROM work_items")

    def inject_run_from_subdirectory(self):
        (self.project.directory / "notes").mkdir()
        with self.monkeypatch.context() as patch:
            patch.chdir(self.project.directory / "notes")
            self.run()

    def inject_run_from_elsewhere(self):
        with self.monkeypatch.context() as patch:
            patch.setenv("MATERIALIZE_HOME", str(self.project.directory / ".materialize"))
            patch.chdir(self.upstream.path.parent)
            self.run()

    def inject_project_rename(self):
        release_engine()
        directory = self.project.directory.rename(self.project.directory.with_suffix(".renamed"))
        self.project = Project(directory, **self.project.variables).enter(self.monkeypatch)
        self.monkeypatch.delenv("MATERIALIZE_HOME")
        del self.project.variables["MATERIALIZE_HOME"]
        self.work_tree.path = directory

    def inject_crash(self):
        release_engine()
        crash_point = crash_worker.CrashPoint(self.rng.choice(list(crash_worker.BOUNDARIES)), "after")
        worker = crash_worker.start_worker(self.project, "records.jsonl", crash_point=crash_point)
        worker.join(300)
        assert worker.exitcode in (0, -9)

    def inject_postgres_loss(self):
        lose_postgres(self.project)

    def inject_clickhouse_loss(self):
        lose_clickhouse(self.project)

    def inject_old_clickhouse(self):
        restore_clickhouse(self.project, self.old_snapshot)

    def inject_loss_of_both_stores_after_a_backup(self):
        archive = self.upstream.path.with_name("backup")
        invoke_cli("backup", str(archive))
        lose_postgres(self.project)
        lose_clickhouse(self.project)
        invoke_cli("restore", str(archive))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("ACCIDENT_SEEDS", 2))))
def test_accidents_in_any_order_end_as_a_clean_run(seed, new_project, llm, tmp_path, monkeypatch):
    scenario = AccidentScenario(new_project(), Repository(tmp_path / "upstream" / "app"), seed, monkeypatch)
    accidents = [name for name in vars(AccidentScenario) if name.startswith("inject_")]
    scenario.rng.shuffle(accidents)
    for accident in accidents:
        print(accident)
        scenario.change_data()
        getattr(scenario, accident)()
        scenario.run()
        assert set(llm.counts_by_evidence.values()) == {1}, accident
    views = scenario.project.snapshot_views()
    assert not any("confidential" in text or "unpushed" in text for text in llm.counts_by_evidence)

    clean_project = new_project()
    scenario.create_inputs(clean_project)
    Pipeline().sync(SOURCES)
    clean_project.stores.save_user_settings("override", OVERRIDE)
    clean_project.run(model="m")
    assert views == clean_project.snapshot_views()
    assert clean_project.count_statuses()["overridden"] == 2
