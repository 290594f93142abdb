"""The `override` command."""

import click

from materialize_pipeline.analytics.explanation import explain_missing_unit
from materialize_pipeline.cli.progress import ConsoleProgress
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.corrections.categories import parse_mix
from materialize_pipeline.corrections.overrides import clear_override, set_override
from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.report.override import render_override_result
from materialize_pipeline.settings import get_taxonomy
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.lookup import locate_unit, resolve_item
from materialize_pipeline.warehouse.unit_details import read_investment


@click.command("override")
@click.argument("item", metavar="ID")
@click.argument("categories", nargs=-1, metavar="[CATEGORY[=WEIGHT]]...")
@click.option("--clear", is_flag=True, help="Remove the unit's override.")
def command(item: str, categories: tuple[str, ...], clear: bool) -> None:
    """Set a unit's mix manually, without an LLM request.

    \b
    ID is the unit or any item in it. For example:
      materialize-pipeline override PAY-12 security
      materialize-pipeline override shop#7 quality.bugfix=70 refactor=30
    """
    if bool(categories) == clear:
        raise InputError("Give either categories, as in `override PAY-12 bugfix`, or --clear.")
    with ConsoleProgress() as progress:
        pipeline = Pipeline(settings=load_command_settings(), progress=progress)
        stores = pipeline.stores
        item_id = resolve_item(stores.warehouse, item)
        pipeline.build_graph()
        message = _remove_override(stores, item_id) if clear else _save_override(stores, item_id, categories)
        pipeline.refresh()
    location = locate_unit(stores.warehouse, item_id)
    unit = read_investment(stores.warehouse, location.revision) if location else None
    click.echo(render_override_result(message, unit))


def _save_override(stores: Stores, item_id: str, categories: tuple[str, ...]) -> str:
    if not (location := locate_unit(stores.warehouse, item_id)):
        raise InputError(explain_missing_unit(stores, item_id))
    previous_mix = read_investment(stores.warehouse, location.revision).subcategory_distribution
    set_override(stores, location, item_id, parse_mix(categories, get_taxonomy(stores.settings), previous_mix))
    return "Saved."


def _remove_override(stores: Stores, item_id: str) -> str:
    location = locate_unit(stores.warehouse, item_id)
    member_ids = [member_id for member_id, *_ in location.members] if location else [item_id]
    return "Cleared." if clear_override(stores, member_ids) else "There was no override."
