"""A home that release 0.1.0 filled, with its sources and stand-in servers, and snapshots to reset them to."""

import copy
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from materialize_pipeline_tests.fakes.http import HttpResponse
from materialize_pipeline_tests.release import source_data
from materialize_pipeline_tests.release.installation import Installation
from materialize_pipeline_tests.support.polling import wait_until

MODEL = "stand-in"
LLM_OPTIONS = ("--model", MODEL, "--from", source_data.LLM_WINDOW_START)
BATCH_SETTINGS = "[llm]\nbatch = true\nbatch_poll_seconds = 0.1\n"
JIRA_PAGES_BEFORE_FAILURE = 12

ANSWERED_TITLES = {"OPS-2": "Card declined twice", "OPS-3": "Refunds are slow", "OPS-4": "Gateway errors are lost"}
BATCHED_TITLES = {"OPS-3": "Refunds time out at month end", "OPS-5": "Pay by invoice", "OPS-6": "Remove the old form"}
"""One edited issue and two new ones, which the open batch holds."""


@dataclass(frozen=True)
class Snapshot:
    directory: Path
    provider_files: dict
    provider_batches: dict


class ReleasedHome:
    """`release` and `working_tree` run commands on the same home. Sources are remembered by absolute path."""

    def __init__(self, directory, release, llm, github, jira):
        self.llm, self.github, self.jira = llm, github, jira
        self.directory = directory
        self.home_directory, self.repository = directory / "home", directory / "shop"
        self.record_file, self.settings_file = directory / "records.jsonl", directory / "materialize.toml"
        self.jira_csv, self.github_export = directory / "jira.csv", directory / "pulls.json"
        environment = os.environ | {
            "MATERIALIZE_HOME": str(self.home_directory),
            "MATERIALIZE_CONFIG": str(self.settings_file),
            "OPENAI_BASE_URL": llm.url,
            "OPENAI_API_KEY": "sk-test-0123456789abcdefghij",
            "GITHUB_API_URL": github.url,
            "GITHUB_TOKEN": github.token,
            "JIRA_URL": jira.url,
            "JIRA_EMAIL": jira.email,
            "JIRA_API_TOKEN": jira.token,
        }
        environment.pop("PYTHONPATH", None)  # It could make the release import the working tree.
        self.release = Installation(release.python, self.repository, environment)
        self.working_tree = Installation(Path(sys.executable), self.repository, environment)

    def fill(self):
        """Create the sources, and store with the release everything that an upgrade must keep."""
        self._create_sources()
        sources = self.repository, self.record_file, self.jira_csv, self.github_export, "github:acme/shop"
        self.release.run_command("run", *sources, "--date-order", "dmy", "--file-repo", "acme/mobile")
        self.release.run_command("override", "SHOP-4", "customer=70", "refactor=30")
        self.release.run_command("run", self.record_file, *LLM_OPTIONS)
        self._interrupt_jira_sync()
        self._interrupt_batch_run()

    def write_settings(self, extra_settings=""):
        self.settings_file.write_text(source_data.SETTINGS + extra_settings)

    def list_jira_page_requests(self):
        return [request.body for request in self.jira.requests if self.jira.is_page(request)]

    def save_snapshot(self, name):
        self._wait_for_postgres_shutdown()
        directory = shutil.copytree(self.home_directory, self.directory / "snapshots" / name, symlinks=True)
        return Snapshot(directory, dict(self.llm.batch_api.files), copy.deepcopy(self.llm.batch_api.batches))

    def restore_snapshot(self, snapshot):
        """Reset the home, the settings and the provider's batches, and zero the stand-ins' counters.

        The sources are left alone, so no test may change them: a file's cursor holds its inode and change time.
        """
        self._wait_for_postgres_shutdown()
        shutil.rmtree(self.home_directory)
        shutil.copytree(snapshot.directory, self.home_directory, symlinks=True)
        self.write_settings(BATCH_SETTINGS)
        self.llm.batch_api.files = dict(snapshot.provider_files)
        self.llm.batch_api.batches = copy.deepcopy(snapshot.provider_batches)
        self.llm.batch_api.is_paused = False
        self.llm.reset()
        self.jira.requests.clear()

    def _create_sources(self):
        source_data.populate_github(self.github, source_data.create_repository(self.repository))
        source_data.populate_jira(self.jira)
        source_data.write_records(self.record_file, ANSWERED_TITLES)
        self.jira_csv.write_text(source_data.JIRA_CSV)
        self.github_export.write_text(json.dumps(source_data.GITHUB_EXPORT))
        self.write_settings()

    def _interrupt_jira_sync(self):
        def reject_late_pages(_):
            if len(self.list_jira_page_requests()) > JIRA_PAGES_BEFORE_FAILURE:
                return HttpResponse({"errorMessages": ["The token was revoked."]}, 401)
            return None

        self.jira.intercept = reject_late_pages
        self.release.run_command("sync", "jira:PAY", expected_status=2)
        self.jira.intercept = lambda _: None

    def _interrupt_batch_run(self):
        """Kill a run under a budget while it polls its batch."""
        source_data.write_records(self.record_file, ANSWERED_TITLES | BATCHED_TITLES)
        self.write_settings(BATCH_SETTINGS)
        self.llm.batch_api.is_paused = True
        with self.release.start_command("run", self.record_file, *LLM_OPTIONS, "--max-tokens", "100000") as process:
            wait_until(lambda: self.llm.batch_api.poll_count or process.poll() is not None, 300)
            assert process.poll() is None, process.stderr.read()

    def _wait_for_postgres_shutdown(self):
        wait_until(lambda: not any(self.home_directory.rglob("postmaster.pid")))
