"""Options that several commands share."""

from collections.abc import Callable

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
model_option = click.option(
    "--model",
    metavar="NAME",
    help="The LLM to use, or `local`. Unless this or a setting names an LLM, no text leaves this machine.",
)
measure_option = click.option(
    "--measure",
    type=click.Choice(["effort_days", "active_days"]),
    default="effort_days",
    callback=lambda _context, _option, name: "days" if name == "effort_days" else name,
    help="Weigh work by estimated effort (the default), or by days with a commit.",
)


def apply_decorators[F: Callable[..., None]](command: F, *decorators: Callable[[F], F]) -> F:
    """Apply `decorators` as if they were written above `command` in this order."""
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def add_source_options[F: Callable[..., None]](command: F) -> F:
    return apply_decorators(
        command,
        click.argument("sources", nargs=-1, metavar="[SOURCE]..."),
        click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For a CSV file with ambiguous dates."),
        click.option("--file-repo", metavar="OWNER/REPO", help="For a GitHub file that does not name its repository."),
    )
