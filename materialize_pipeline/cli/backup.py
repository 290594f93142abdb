"""`backup`: write both stores to one archive."""

from pathlib import Path

import click

from materialize_pipeline.backup.create import create_backup
from materialize_pipeline.cli.output import print_messages
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.stores import Stores


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Write both stores and the settings to one archive.

    It can run beside `dev` and other commands. FILE is replaced only by a complete archive.
    """
    create_backup(Stores(load_command_settings()), file)
    print_messages([f"Wrote {file} ({file.stat().st_size / 1e6:,.2f} MB)."])
