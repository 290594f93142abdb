"""The `status` command."""

import click
import msgspec

from materialize_pipeline.analytics.sources import list_source_summaries
from materialize_pipeline.analytics.status import read_status
from materialize_pipeline.cli.options import json_option
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.report.status import render_status
from materialize_pipeline.stores import Stores


@click.command("status")
@click.option("--model", metavar="NAME", help="Show the steps that are due for this LLM. Nothing is sent.")
@json_option
def command(model: str | None, as_json: bool) -> None:
    """Show unit counts, failures, cost and the steps that are due."""
    stores = Stores(load_command_settings(model=model))
    status = read_status(stores)
    if as_json:
        click.echo(msgspec.json.encode(status))
    else:
        click.echo(render_status(status, list_source_summaries(stores.warehouse), stores.settings))
