"""`exec`: run any command against the pipeline's stores and Dagster instance."""

import sys

import click

from materialize_pipeline.cli.settings import load_command_settings


@click.command("exec", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, type=click.UNPROCESSED, metavar="COMMAND...")
def command(argv: tuple[str, ...]) -> None:
    """Run a command with the stores up and DAGSTER_HOME set.

    \b
    For example:
      materialize-pipeline exec dagster asset materialize -m materialize_pipeline.definitions \\
          --select work_unit_investments --partition KEY
    """
    from materialize_pipeline.orchestration.external_command import run_external_command

    sys.exit(run_external_command(load_command_settings(), argv))
