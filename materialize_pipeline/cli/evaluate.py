"""`evaluate`: score the configured categorizer against labels, or the effort estimate against logged hours."""

import sys
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from materialize_pipeline.analytics.effort_evaluation import evaluate_effort
from materialize_pipeline.categorize.evaluation import evaluate_categorizer
from materialize_pipeline.categorize.labelled import LabelledSet, read_labelled_set
from materialize_pipeline.cli.options import json_option, model_option
from materialize_pipeline.cli.output import print_messages
from materialize_pipeline.cli.progress import ConsoleProgress
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.planning.freshness import is_graph_current
from materialize_pipeline.report.effort_evaluation import render_effort_evaluation
from materialize_pipeline.report.evaluation import encode_evaluation, render_evaluation
from materialize_pipeline.settings import Settings, get_taxonomy
from materialize_pipeline.sources.files.logged_hours import read_logged_hours
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.items import get_items_version

_PARTIAL_FAILURE_STATUS = 3


@click.command("evaluate")
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--effort", is_flag=True, help="Score effort days against logged hours, instead of a categorizer.")
@click.option("--overrides", is_flag=True, help="Use your overrides as the labels, instead of FILE.")
@model_option
@click.option("--units-per-request", type=click.IntRange(1, 50), metavar="N", help="Maximum units per LLM request.")
@click.option("--adapted", is_flag=True, help="Use the adaptation trained under [local] adapt = true.")
@json_option
def command(
    file: Path | None,
    effort: bool,
    overrides: bool,
    model: str | None,
    units_per_request: int | None,
    adapted: bool,
    as_json: bool,
) -> None:
    """Score the categorizer on labelled items, or effort on logged hours.

    FILE has one JSON object per line. A label is a theme or a subcategory:

    \b
      {"text": "Fix the total", "paths": ["cart.py"], "label": "quality"}

    Answers are not cached, so each evaluation of an LLM is billed.

    With --effort, FILE is a CSV with `key` and `hours`, and optionally `type` and `repository`. Without FILE, the
    synced worklogs are used.
    """
    if effort:
        if overrides or model or units_per_request or adapted:
            raise click.UsageError("--effort takes only FILE and --json.")
        _print_effort_evaluation(file, as_json=as_json)
        return
    if bool(file) == overrides:
        raise click.UsageError("Give either FILE or --overrides, or use --effort.")
    settings = load_command_settings(model=model)
    if units_per_request:
        settings = settings.apply_flags(llm=replace(settings.llm, units_per_request=units_per_request))
    labelled_set = read_labelled_set(file, get_taxonomy(settings)) if file else _load_overrides(settings)
    if settings.model:
        click.echo(f"Asking {settings.model} about {len(labelled_set.evidence):,} items", err=True)
    adaptation = _load_adaptation(settings) if adapted and not settings.model else ""
    evaluation = evaluate_categorizer(labelled_set, settings, adaptation)
    click.echo(encode_evaluation(evaluation) if as_json else render_evaluation(evaluation))
    if overrides and not as_json:
        click.echo("\nOverrides are mostly a categorizer's mistakes, so expect it to do better on other units.")
    if failure := evaluation.first_failure:
        failure_count = evaluation.scores.failed
        click.echo(f"{failure_count:,} of the items failed, and count as wrong. The first: {failure.reason}", err=True)
        sys.exit(_PARTIAL_FAILURE_STATUS)


def _print_effort_evaluation(file: Path | None, *, as_json: bool) -> None:
    notes: list[str] = []
    logged_tickets = read_logged_hours(file, notes) if file else None
    print_messages(notes)
    with ConsoleProgress() as progress:
        pipeline = Pipeline(settings=load_command_settings(), progress=progress)
        if not get_items_version(pipeline.stores.warehouse):
            raise InputError("There is no work to evaluate yet. Start with `materialize-pipeline run .`")
        if not is_graph_current(pipeline.stores):
            pipeline.build_graph()
    evaluation = evaluate_effort(pipeline.stores, logged_tickets)
    click.echo(msgspec.json.encode(evaluation) if as_json else render_effort_evaluation(evaluation))


def _load_overrides(settings: Settings) -> LabelledSet:
    from materialize_pipeline.stores import Stores
    from materialize_pipeline.warehouse.units import list_overridden_evidence

    if not (overrides := list_overridden_evidence(Stores(settings).warehouse)):
        raise InputError("There are no overrides to use as labels. Create some with `materialize-pipeline override`.")
    return LabelledSet([evidence for evidence, _ in overrides], [mix for _, mix in overrides])


def _load_adaptation(settings: Settings) -> str:
    from materialize_pipeline.planning.categorizers import read_adaptation

    return read_adaptation(Stores(settings))
