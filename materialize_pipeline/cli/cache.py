"""The `cache` commands. A deletion that removes buckets requires confirmation."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING

import click
import msgspec

from materialize_pipeline.cache import Removed
from materialize_pipeline.cli.options import json_option
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.errors import InputError
from materialize_pipeline.report.cache import format_bucket_counts, render_cache_stats, render_deletion
from materialize_pipeline.stores import Stores

if TYPE_CHECKING:
    from materialize_pipeline.cache import PostgresCache

type Deletion = Callable[[PostgresCache, bool], Awaitable[Removed]]
"""The second argument is `dry_run`."""

_yes_option = click.option("--yes", "-y", is_flag=True, help="Delete without confirmation.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be deleted, and delete nothing.")


@click.group("cache")
def command() -> None:
    """Inspect or prune the cache of LLM answers and fetched pages."""


@command.command("stats")
@json_option
def show_stats(as_json: bool) -> None:
    """Show what each step has cached."""
    stats = _run_with_cache(Stores(load_command_settings()), lambda cache: cache.stats())
    click.echo(msgspec.json.encode(stats) if as_json else render_cache_stats(stats))


@command.command("gc")
@click.option(
    "--older-than",
    type=click.IntRange(0, 36_500),
    metavar="DAYS",
    help="Also delete the buckets that were not read or written for this many days.",
)
@click.option("--step", metavar="STEP", help="Apply --older-than only to this step.")
@_yes_option
@_dry_run_option
def collect_garbage(older_than: int | None, step: str | None, yes: bool, dry_run: bool) -> None:
    """Delete replaced entries. No bucket is deleted without --older-than."""
    if step is not None and older_than is None:
        raise click.UsageError("--step requires --older-than.")
    max_age = None if older_than is None else timedelta(days=older_than)
    _run_deletion(
        lambda cache, dry_run: cache.gc(max_age, step=step, dry_run=dry_run), yes=yes, dry_run=dry_run, step=step
    )


@command.command("clear")
@click.argument("step", required=False)
@click.option("--all", "all_steps", is_flag=True, help="Clear every step.")
@_yes_option
@_dry_run_option
def clear_step(step: str | None, all_steps: bool, yes: bool, dry_run: bool) -> None:
    """Delete all buckets of one STEP. `cache stats` lists the steps."""
    if (step is not None) == all_steps:
        raise click.UsageError("Give either STEP or --all.")
    _run_deletion(
        lambda cache, dry_run: cache.clear_all(dry_run=dry_run) if step is None else cache.clear(step, dry_run=dry_run),
        yes=yes,
        dry_run=dry_run,
        step=step,
    )


@command.command("forget")
@click.argument("source_ids", nargs=-1, required=True, metavar="SOURCE_ID...")
@_yes_option
@_dry_run_option
def delete_sources(source_ids: tuple[str, ...], yes: bool, dry_run: bool) -> None:
    """Delete cached sources, and everything derived from them.

    For an LLM's answer, SOURCE_ID is its unit's input_hash in work_unit_investments. To remove a repository or a file,
    use `sources remove`.
    """
    _run_deletion(lambda cache, dry_run: cache.delete_by_source(*source_ids, dry_run=dry_run), yes=yes, dry_run=dry_run)


def _run_deletion(delete: Deletion, *, yes: bool, dry_run: bool, step: str | None = None) -> None:
    stores = Stores(load_command_settings())
    planned = _run_with_cache(stores, lambda cache: delete(cache, True))
    if step is not None and not planned.buckets:
        _validate_step(stores, step)
    if dry_run:
        click.echo(f"Would delete {format_bucket_counts(planned)}.")
        return
    if planned.buckets and not yes:
        warning = f"This deletes {format_bucket_counts(planned)}. Deleted LLM answers may have to be paid for again."
        if not _is_interactive():
            raise InputError(f"{warning}\nNothing was deleted. Add --yes to confirm.")
        click.confirm(f"{warning}\nContinue?", abort=True, err=True)
    click.echo(render_deletion(_run_with_cache(stores, lambda cache: delete(cache, False))))


def _is_interactive() -> bool:
    return sys.stdin.isatty()


def _validate_step(stores: Stores, step: str) -> None:
    known_steps = sorted({stats.step for stats in _run_with_cache(stores, lambda cache: cache.stats()).steps})
    if known_steps and step not in known_steps:
        raise InputError(f"The cache has no step named {step!r}. Its steps are {', '.join(known_steps)}.")


def _run_with_cache[T](stores: Stores, operation: Callable[[PostgresCache], Awaitable[T]]) -> T:
    """Each call has its own event loop: asyncio.run's SIGINT handler would keep Ctrl-C from ending the prompt."""

    async def run_operation() -> T:
        async with stores.open_cache() as cache:
            return await operation(cache)

    return asyncio.run(run_operation())
