"""`dev`: Dagster's UI and daemon."""

import click

from materialize_pipeline.cli.settings import load_command_settings


@click.command("dev")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True, metavar="N")
def command(port: int) -> None:
    """Start Dagster's UI, with its sensor and schedule."""
    from materialize_pipeline.orchestration.dev_server import run_dev_server

    def print_url(url: str) -> None:
        click.echo(f"Dagster's UI will be at {url}. Ctrl-C stops it.", err=True)

    run_dev_server(load_command_settings(), port, on_start=print_url)
