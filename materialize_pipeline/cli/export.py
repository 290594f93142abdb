"""The `export` command."""

import codecs
from pathlib import Path

import click

from materialize_pipeline.cli.output import STANDARD_OUTPUT, open_output
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.errors import InputError
from materialize_pipeline.report.export import WRITERS
from materialize_pipeline.steps.usage import refresh_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.views import VIEWS


@click.command("export", epilog=f"Views: {', '.join(VIEWS)}.")
@click.argument("view", type=click.Choice(list(VIEWS), case_sensitive=False), metavar="VIEW")
@click.option("-o", "--output", required=True, metavar="FILE", help="The output file, or - for standard output.")
@click.option("--format", "output_format", type=click.Choice(list(WRITERS)), help="Defaults to FILE's extension.")
@click.option("--bom", is_flag=True, help="Start a CSV file with a UTF-8 byte order mark, for Excel.")
def command(view: str, output: str, output_format: str | None, bom: bool) -> None:
    """Write a view as CSV, JSON lines or Parquet."""
    output_format = output_format or ("csv" if output == STANDARD_OUTPUT else Path(output).suffix[1:].lower())
    if output_format not in WRITERS:
        raise InputError(f"Cannot infer the format of {output}. Use .csv, .jsonl or .parquet, or give --format.")
    stores = Stores(load_command_settings())
    if view == "llm_usage":
        refresh_usage(stores)
    with open_output(output) as file:
        if bom and output_format == "csv":
            file.write(codecs.BOM_UTF8)
        WRITERS[output_format](stores.warehouse, view, file)
    if output != STANDARD_OUTPUT:
        click.echo(f"Wrote {view} to {output}.", err=True)
