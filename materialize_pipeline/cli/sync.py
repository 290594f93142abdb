"""The `sync` command."""

import click

from materialize_pipeline.cli.options import add_source_options
from materialize_pipeline.cli.progress import ConsoleProgress
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.pipeline import Pipeline


@click.command("sync")
@add_source_options
def command(sources: tuple[str, ...], date_order: str | None, file_repo: str | None) -> None:
    """Sync sources without categorizing.

    The next `run`, or a running sensor, executes the remaining steps.

    A SOURCE is a git repository, a file, github:OWNER/REPO or jira:PROJECT. The default is all registered sources.
    """
    with ConsoleProgress() as progress:
        pipeline = Pipeline(settings=load_command_settings(), progress=progress)
        pipeline.sync(sources, date_order=date_order, file_repo=file_repo)
