"""The `run` command."""

import shutil
import sys
from typing import Unpack

import click

from materialize_pipeline.analytics.selection import Selection
from materialize_pipeline.analytics.summary import read_summary
from materialize_pipeline.cli.options import add_source_options, json_option, measure_option, model_option
from materialize_pipeline.cli.output import print_messages
from materialize_pipeline.cli.progress import ConsoleProgress
from materialize_pipeline.cli.selection import SelectionOptions, add_selection_options, build_selection
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.pipeline import Pipeline, Result
from materialize_pipeline.report.run import encode_run, render_run_totals, render_unfinished_warning
from materialize_pipeline.report.summary import render_summary
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.effort_groups import Measure

EXIT_UNFINISHED = 3


@click.command("run")
@add_source_options
@add_selection_options
@measure_option
@model_option
@click.option("--concurrency", type=click.IntRange(1, 1024), metavar="N", help="Maximum concurrent LLM requests.")
@click.option("--max-tokens", type=click.IntRange(0), metavar="N", help="Token budget. Units beyond it stay pending.")
@click.option("--force", is_flag=True, help="Request, and pay for, answers that are already stored.")
@click.option("--dry-run", is_flag=True, help="Sync, then estimate requests and tokens. Send nothing.")
@click.option("--show-requests", is_flag=True, help="A dry run that prints each request, as JSON lines.")
@json_option
def command(
    sources: tuple[str, ...],
    date_order: str | None,
    file_repo: str | None,
    measure: Measure,
    model: str | None,
    concurrency: int | None,
    max_tokens: int | None,
    force: bool,
    dry_run: bool,
    show_requests: bool,
    as_json: bool,
    **selection_options: Unpack[SelectionOptions],
) -> None:
    """Sync, categorize, and print the investment mix.

    A SOURCE is a git repository, a file, github:OWNER/REPO or jira:PROJECT. The default is all registered sources.
    One that only a dry run has named is not sent to an LLM until a real run names it.
    """
    progress = ConsoleProgress()
    settings = load_command_settings(model=model, concurrency=concurrency, max_tokens=max_tokens)
    pipeline = Pipeline(settings=settings, progress=progress)
    stores = pipeline.stores
    dry_run = dry_run or show_requests
    has_window = any(value for name, value in selection_options.items() if name != "teams")
    sync_context = pipeline.synced(
        sources, dry_run=dry_run, has_window=has_window, date_order=date_order, file_repo=file_repo
    )
    with progress, sync_context as named_sources:
        selection = build_selection(stores, selection_options)
        if dry_run:
            from materialize_pipeline.cli.dry_run import print_dry_run  # Imports psycopg.

            pipeline.prepare_dry_run()
            progress.stop()
            print_dry_run(
                stores, selection.window, named_sources, force=force, show_requests=show_requests, as_json=as_json
            )
            return
        result = pipeline.categorize(selection.window, force=force)
        progress.stop()
        _print_result(stores, selection, measure, result, as_json=as_json)
    if result.stopped:
        raise PipelineError(result.stopped)
    if result.tally.unfinished:
        click.echo(render_unfinished_warning(result.tally, settings), err=True)
        sys.exit(EXIT_UNFINISHED)


def _print_result(stores: Stores, selection: Selection, measure: Measure, result: Result, *, as_json: bool) -> None:
    settings, counts, usage = stores.settings, result.tally, result.spent
    summary = read_summary(stores.warehouse, settings, selection, measure)
    print_messages([*summary.warnings, *map(str, result.deferrals)])
    if as_json:
        click.echo(
            encode_run(counts, usage, summary, settings, run_id=result.run_id, model_version=result.model_version)
        )
    elif not result.stopped:
        terminal_width = shutil.get_terminal_size().columns
        click.echo(render_summary(summary, terminal_width=terminal_width, encoding=sys.stdout.encoding or "ascii"))
        click.echo(render_run_totals(counts, usage, settings))
