"""A user's project directory, driven in this process or through the real command line."""

import json
import os
import subprocess
import sys

from materialize_pipeline.pipeline import Pipeline

COMMAND = [sys.executable, "-m", "materialize_pipeline"]

VIEWS = {
    "work_items": "*",
    "work_unit_items": "*",
    "work_unit_links": "*",
    "work_unit_effort": "*",
    "work_unit_investments": "* EXCEPT (partition_key, computed_at)",
    "work_unit_quotes": "*",
    "work_unit_membership": "*",
}


class Project:
    def __init__(self, directory, **variables):
        self.directory = directory
        self.variables = {"MATERIALIZE_HOME": str(directory / ".materialize"), **variables}

    def enter(self, monkeypatch):
        """Point the working directory and the environment of this process at the project."""
        monkeypatch.chdir(self.directory)
        monkeypatch.delenv("MATERIALIZE_CLICKHOUSE_URL", raising=False)
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        return self

    @property
    def environment(self):
        return os.environ | self.variables

    def configure(self, toml):
        (self.directory / "materialize.toml").write_text(toml)

    def write(self, *records, name="records.jsonl"):
        path = self.directory / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return str(path)

    def run(self, *sources, model=None, max_tokens=None, **options):
        return Pipeline(model=model, max_tokens=max_tokens).run([str(source) for source in sources], **options)

    @property
    def stores(self):
        return Pipeline().stores

    def fetch_rows(self, query):
        return [tuple(row) for row in self.stores.warehouse.rows(list, query)]

    def fetch_scalar(self, query):
        return self.fetch_rows(query)[0][0]

    def count_statuses(self):
        return dict(self.fetch_rows("SELECT status, count() FROM work_unit_investments GROUP BY status"))

    def snapshot_views(self):
        """Return the rows that must be independent of the order of syncs and runs."""
        return {
            view: sorted(self.fetch_rows(f"SELECT {columns} FROM {view}"), key=repr) for view, columns in VIEWS.items()
        }

    def open_instance(self):
        import dagster as dg

        from materialize_pipeline.orchestration.home import prepare_dagster_home

        return dg.DagsterInstance.from_config(str(prepare_dagster_home(self.stores.settings)))

    def start_cli(self, *arguments, **options):
        """Start a command in a process of its own."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.directory, env=self.environment, text=True, **options)

    def run_cli(self, *arguments, status=0):
        with self.start_cli(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=400)
            finally:
                process.kill()
        assert "Traceback" not in stderr, stderr
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
