"""The files in DAGSTER_HOME, and the variables that point Dagster's own commands to them. Does not import Dagster."""

import os
from pathlib import Path

import yaml

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings

CODE_LOCATION = "materialize_pipeline"
"""Must match `location_name` in the checkout's workspace.yaml."""


def prepare_dagster_home(settings: Settings) -> Path:
    """Write dagster.yaml, with the top-level keys of the `dagster.instance` file merged in. Return its directory."""
    dagster_home = settings.ensure_directory("dagster")
    config_text = Path(__file__).with_name("dagster.yaml").read_text()
    if settings.dagster.instance:
        overrides_path = settings.config_file.parent / settings.dagster.instance
        try:
            config_text = yaml.safe_dump(yaml.safe_load(config_text) | yaml.safe_load(overrides_path.read_bytes()))
        except (OSError, TypeError, yaml.YAMLError) as error:
            raise InputError(f"Cannot use {settings.dagster.instance} as a dagster.yaml: {error}") from None
    _write_atomically(dagster_home / "dagster.yaml", config_text)
    return dagster_home


def build_child_environment(settings: Settings, postgres_url: str) -> dict[str, str]:
    """Return the variables with which a child process opens the same home and stores from any working directory."""
    return settings.environment.variables | {
        "DAGSTER_HOME": str(prepare_dagster_home(settings)),
        "MATERIALIZE_HOME": str(settings.ensure_home()),
        "MATERIALIZE_CONFIG": str(settings.config_file),
        "MATERIALIZE_POSTGRES_URL": postgres_url,
    }


def _write_atomically(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        temporary_path = path.with_suffix(f".{os.getpid()}")
        temporary_path.write_text(text)
        temporary_path.replace(path)
