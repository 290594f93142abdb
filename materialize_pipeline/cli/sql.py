"""The `sql` command."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import click

from materialize_pipeline.cli import EXIT_INTERRUPTED
from materialize_pipeline.cli.output import STANDARD_OUTPUT, open_output
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.report.export import write_query_result
from materialize_pipeline.steps.usage import refresh_usage
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.user_queries import OUTPUT_FORMATS, open_user_query

INTERRUPT_POLL_SECONDS = 0.1


@click.command("sql", context_settings={"ignore_unknown_options": True})  # A query may start with a `--` comment.
@click.argument("query")
@click.option("--format", "output_format", type=click.Choice(list(OUTPUT_FORMATS)), default="table", show_default=True)
def command(query: str, output_format: str) -> None:
    """Run one read-only ClickHouse query.

    \b
    If QUERY is -, it is read from standard input. For example:
      materialize-pipeline sql "SELECT status, count() FROM work_unit_investments GROUP BY status"
    """
    query = sys.stdin.read() if query == "-" else query
    stores = Stores(load_command_settings())
    if "llm_usage" in query:
        refresh_usage(stores)

    def print_result() -> None:
        with open_output(STANDARD_OUTPUT) as file, open_user_query(stores.warehouse, query, output_format) as result:
            write_query_result(result, output_format, file)

    _call_or_exit_on_interrupt(print_result)


def _call_or_exit_on_interrupt(function: Callable[[], None]) -> None:
    """Python handles no signal while the embedded engine runs a query, and a normal exit would wait for that query."""
    with ThreadPoolExecutor(1) as executor:
        try:
            future = executor.submit(function)
            while not wait([future], INTERRUPT_POLL_SECONDS).done:  # The signal can arrive on an engine thread.
                pass
        except KeyboardInterrupt:
            click.echo("Interrupted. The query is cancelled.", err=True)
            os._exit(EXIT_INTERRUPTED)
    future.result()
