"""`run --dry-run` and `run --show-requests`."""

import asyncio

import click

from materialize_pipeline.domain.window import Window
from materialize_pipeline.errors import InputError
from materialize_pipeline.report.dry_run import encode_dry_run, render_dry_run
from materialize_pipeline.steps.estimate import estimate_run
from materialize_pipeline.stores import Stores


def print_dry_run(
    stores: Stores, window: Window, named_sources: tuple[str, ...], *, force: bool, show_requests: bool, as_json: bool
) -> None:
    """With `show_requests`, standard output has only the request bodies, and the estimate goes to standard error."""
    settings = stores.settings
    if show_requests and not settings.model:
        raise InputError("--show-requests requires an LLM. Name one with --model.")
    counts, estimate = asyncio.run(estimate_run(stores, window, named_sources, force=force))
    if estimate and show_requests:
        for body in estimate.iter_bodies():
            click.echo(body)
    output = encode_dry_run(counts, estimate, settings) if as_json else render_dry_run(counts, estimate, settings)
    click.echo(output, err=show_requests)
