"""The `sources` commands."""

import click

from materialize_pipeline.analytics.sources import list_source_summaries
from materialize_pipeline.cli.progress import ConsoleProgress
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.report.sources import render_source_lines
from materialize_pipeline.stores import Stores


@click.group("sources", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List the registered sources, or remove one."""
    if not context.invoked_subcommand:
        sources = list_source_summaries(Stores(load_command_settings()).warehouse)
        click.echo("\n".join(render_source_lines(sources)) or "No source is known yet.")


@command.command("remove")
@click.argument("source")
def remove_source(source: str) -> None:
    """Remove a source, and the items that no other source has. Answers are kept."""
    with ConsoleProgress() as progress:
        Pipeline(settings=load_command_settings(), progress=progress).remove_source(source)
