"""The command line. A command's module is imported only when that command runs, so that `--help` starts quickly."""

import gc
import sys
from importlib import import_module

import click

from materialize_pipeline.errors import PipelineError, find_expected_error

EXIT_INTERRUPTED = 130

COMMAND_SUMMARIES = {
    "run": "Sync, categorize, and print the investment mix.",
    "sync": "Sync sources without categorizing.",
    "sources": "List the registered sources, or remove one.",
    "status": "Show unit counts, failures, cost and the steps that are due.",
    "explain": "Show a unit's members, links, effort, mix and quotes.",
    "override": "Set a unit's mix manually, without an LLM request.",
    "report": "Write the report as one HTML file.",
    "export": "Write a view as CSV, JSON lines or Parquet.",
    "sql": "Run one read-only ClickHouse query.",
    "evaluate": "Score the categorizer on labelled items, or effort on logged hours.",
    "cache": "Inspect or prune the cache of LLM answers and fetched pages.",
    "backup": "Write both stores and the settings to one archive.",
    "restore": "Restore a backup, and keep whatever is newer.",
    "dev": "Start Dagster's UI, with its sensor and schedule.",
    "exec": "Run a command with the stores up and DAGSTER_HOME set.",
}
"""The first line of each command's docstring. A command is the `command` attribute of the module with its name."""


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMAND_SUMMARIES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMAND_SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> object:
        """Run the command, and unwrap an expected error from the exceptions that it caused."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted. Received answers are stored, and the next run resumes.", err=True)
            sys.exit(EXIT_INTERRUPTED)
        except Exception as error:
            if isinstance(error, BrokenPipeError) or (expected_error := find_expected_error(error)) is None:
                raise
            raise expected_error from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="materialize-pipeline")
def cli() -> None:
    """Find out where engineering effort went, from git, pull requests and issues."""


def main() -> None:
    gc.set_threshold(100_000)  # Imports and bulk reads allocate many objects and few reference cycles.
    try:
        cli(prog_name="materialize-pipeline")
    except PipelineError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # Skips the garbage collection at interpreter shutdown.
