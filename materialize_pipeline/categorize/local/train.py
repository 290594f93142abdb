"""The command that trains the shipped weights. See docs/contributing.md.

python -m materialize_pipeline.categorize.local.train --unprefixed FILE FILE...
"""

from pathlib import Path

import click

from materialize_pipeline.categorize.local.training.trainer import train_model
from materialize_pipeline.categorize.local.version import WEIGHTS_FILE
from materialize_pipeline.errors import InputError

_INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", nargs=-1, required=True, type=_INPUT_FILE)
@click.option("--unprefixed", multiple=True, type=_INPUT_FILE, help="Labelled issues, and commits without a prefix.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default=WEIGHTS_FILE)
def command(files: tuple[Path, ...], unprefixed: tuple[Path, ...], output: Path) -> None:
    """Train on FILES of prefixed commits, one per repository, and replace the shipped weights."""
    try:
        train_model(sorted(files, key=lambda file: file.name), unprefixed).save(output)
    except InputError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    command()
