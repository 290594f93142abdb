"""The `report` command."""

from typing import Unpack

import click

from materialize_pipeline.analytics.dataset import read_dataset
from materialize_pipeline.cli.options import measure_option
from materialize_pipeline.cli.output import open_output, print_messages
from materialize_pipeline.cli.selection import SelectionOptions, add_selection_options, build_selection
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.errors import InputError
from materialize_pipeline.report.page import describe_page, fit_dataset, render_page
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.effort_groups import Measure
from materialize_pipeline.warehouse.units import get_high_water_marks


@click.command("report")
@click.option("-o", "--output", default="report.html", show_default=True, metavar="FILE", help="The output file.")
@add_selection_options
@measure_option
def command(output: str, measure: Measure, **selection_options: Unpack[SelectionOptions]) -> None:
    """Write the report as one HTML file.

    \b
    To compare the last quarter with the one before:
      materialize-pipeline report --quarter last
    """
    stores = Stores(load_command_settings())
    if not get_high_water_marks(stores.warehouse).revision:
        raise InputError("There is nothing to report yet. Start with `materialize-pipeline run .`")
    selection = build_selection(stores, selection_options)
    with open_output(output) as file:
        with stores.warehouse.hold_lease():
            dataset, warnings = read_dataset(stores, selection, measure)
        dataset, encoded_dataset = fit_dataset(dataset)
        byte_count = file.write(render_page(encoded_dataset).encode())
    print_messages([*warnings, *describe_page(dataset, output, byte_count)])
