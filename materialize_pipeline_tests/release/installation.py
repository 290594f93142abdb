"""Drives one installation of the product, the release or the working tree, through its command line only."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")
COMMAND_TIMEOUT_SECONDS = 300

VIEW_NAMES = (
    "work_items",
    "work_unit_items",
    "work_unit_links",
    "work_unit_effort",
    "work_unit_investments",
    "work_unit_quotes",
    "work_unit_membership",
    "llm_usage",
    "work_sources",
)


@dataclass(frozen=True)
class Installation:
    python: Path
    working_directory: Path
    environment: dict[str, str]

    @contextmanager
    def start_command(self, *arguments):
        """Yield the command's process, and kill it on exit if it is still running."""
        with subprocess.Popen(
            [self.python, "-m", "materialize_pipeline", *arguments],
            cwd=self.working_directory,
            env=self.environment,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run_command(self, *arguments, expected_status=0):
        """Return the command's standard output."""
        with self.start_command(*arguments) as process:
            return read_output(process, expected_status)

    def run_json_command(self, *arguments):
        return json.loads(self.run_command(*arguments, "--json"))

    def run_script(self, name, *arguments):
        """Run scripts/`name` under `exec`, and return the JSON value on its last line of output."""
        return json.loads(self.run_command("exec", self.python, SCRIPTS / name, *arguments).splitlines()[-1])

    def fetch_rows(self, query):
        return [json.loads(line) for line in self.run_command("sql", "--format", "jsonl", query).splitlines()]

    def read_view_columns(self):
        """Return the column names of each documented view."""
        rows = self.fetch_rows(
            "SELECT table, groupArray(name) AS names FROM system.columns "
            f"WHERE database = currentDatabase() AND table IN {VIEW_NAMES} GROUP BY table"
        )
        return {row["table"]: row["names"] for row in rows}

    def read_views(self, columns_by_view, sources_by_view=None):
        """Return the rows of each view, in any order. Floats are rounded: their last digits depend on NumPy's build.

        `sources_by_view` maps a view to a subquery that is read in its place.
        """
        sources = {view: view for view in columns_by_view} | (sources_by_view or {})
        query = " UNION ALL ".join(
            f"SELECT '{view}' AS view, formatRowNoNewline('JSONEachRow', {', '.join(columns)}) AS row "
            f"FROM {sources[view]}"
            for view, columns in columns_by_view.items()
        )
        views = {view: [] for view in columns_by_view}
        for result in self.fetch_rows(query):
            views[result["view"]].append(json.loads(result["row"], parse_float=lambda text: round(float(text), 6)))
        return views


def read_output(process, expected_status=0):
    """Wait for `process`, assert its exit status, and return its standard output."""
    stdout, stderr = process.communicate(timeout=COMMAND_TIMEOUT_SECONDS)
    assert process.returncode == expected_status, f"{process.args} exited with {process.returncode}:\n{stderr}"
    return stdout
