"""`restore`: add an archive to the stores."""

from pathlib import Path

import click

from materialize_pipeline.backup.archive import open_archive
from materialize_pipeline.backup.restore import restore_settings_file, restore_stores
from materialize_pipeline.backup.upgrade import reject_newer_archive
from materialize_pipeline.cli.progress import ConsoleProgress
from materialize_pipeline.cli.settings import load_command_settings
from materialize_pipeline.orchestration.sensor_pause import SensorPause
from materialize_pipeline.pipeline import Pipeline


@click.command("restore")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Restore a backup, and keep whatever is newer.

    It sends no LLM request. If it is interrupted, run it again.
    """
    with open_archive(file) as archive, ConsoleProgress() as progress:
        reject_newer_archive(archive, file)
        settings = load_command_settings()
        if restore_settings_file(archive, settings):
            progress.show_message(f"Restored the settings to {settings.config_file}.")
            settings = load_command_settings()
        pipeline = Pipeline(settings=settings, progress=progress)
        sensor_pause = SensorPause(pipeline.stores)
        with sensor_pause:
            sensor_pause.begin()
            progress.start_stage("Restoring")
            restore_stores(archive, pipeline.stores)
            pipeline.refresh()
        progress.show_message(f"Restored the backup of {archive.manifest.created_at:%Y-%m-%d %H:%M} UTC.")
