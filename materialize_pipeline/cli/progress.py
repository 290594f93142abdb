"""Progress on standard error: a progress bar in a terminal, and plain lines otherwise."""

import sys
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Self, override

import click

from materialize_pipeline.progress import Progress
from materialize_pipeline.text import format_count, sanitize_line

if TYPE_CHECKING:
    import rich.progress


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        self._display: rich.progress.Progress | None = None
        self._remaining_keys: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None

    @override
    def start_stage(self, name: str, keys: Collection[str] = ()) -> None:
        self._remaining_keys = set(keys)
        if not sys.stderr.isatty():
            click.echo(f"{name}: {format_count(len(keys), 'unit')}" if keys else name, err=True)
            return
        self._display = self._display or _start_display()
        for task_id in self._display.task_ids:
            self._display.remove_task(task_id)
        self._display.add_task(name, total=len(keys) or None)

    @override
    def advance(self, keys: Iterable[str]) -> None:
        finished_keys = self._remaining_keys.intersection(keys)
        self._remaining_keys -= finished_keys
        if self._display:
            self._display.advance(self._display.task_ids[0], len(finished_keys))

    @override
    def show_message(self, message: str) -> None:
        line = sanitize_line(message)
        if self._display:
            self._display.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            click.echo(line, err=True)


def _start_display() -> rich.progress.Progress:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn("{task.completed:,.0f} of {task.total:,.0f} units"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=6,
    )
    display.start()
    return display
