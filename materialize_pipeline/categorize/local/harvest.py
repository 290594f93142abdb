"""The command that writes a labelled file from a repository's prefixed commits, for training or for `evaluate`.

python -m materialize_pipeline.categorize.local.harvest REPOSITORY > labelled.jsonl
"""

from pathlib import Path

import click
import msgspec

from materialize_pipeline.categorize.local.training.datasets import iter_model_labelled_rows, iter_prefixed_commits
from materialize_pipeline.errors import InputError


@click.command()
@click.argument("repository", type=click.Path(exists=True, path_type=Path))
@click.option("--limit", type=click.IntRange(1), default=12_000, show_default=True, help="Maximum commits to read.")
@click.option("--model-labelled", is_flag=True, help="Print the items listed in model_labels.txt instead.")
def command(repository: Path, limit: int, model_labelled: bool) -> None:
    """Print the prefixed commits of REPOSITORY as labelled JSON lines, latest first."""
    rows = iter_model_labelled_rows(repository) if model_labelled else iter_prefixed_commits(repository, limit)
    try:
        lines = list(map(msgspec.json.encode, rows))
    except InputError as error:
        raise click.ClickException(str(error)) from None
    if not lines:
        description = "items listed in model_labels.txt" if model_labelled else "commits with a type prefix"
        raise click.ClickException(f"{repository} has no {description}.")
    for line in lines:
        click.echo(line)


if __name__ == "__main__":
    command()
