"""The `explain` command."""

import click
import msgspec

from materialize_pipeline.analytics.explanation import explain_item
from materialize_pipeline.cli.options import json_option
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.report.explanation import render_explanation
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.lookup import resolve_item


@click.command("explain")
@click.argument("item", metavar="ID")
@json_option
def command(item: str, as_json: bool) -> None:
    """Show a unit's members, links, effort, mix and quotes.

    ID is the unit or any item in it: PAY-12, acme/shop#7, shop#7, 7, a sha prefix, or a URL.
    """
    stores = Stores(load_command_settings())
    with stores.warehouse.hold_lease():
        explanation = explain_item(stores, resolve_item(stores.warehouse, item))
    click.echo(msgspec.json.encode(explanation) if as_json else render_explanation(explanation))
