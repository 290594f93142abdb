"""Loads settings and uses a home as a command in any directory would."""

import os

from materialize_pipeline.settings import Environment, load_settings


def load_settings_in(directory, **variables):
    directory.mkdir(parents=True, exist_ok=True)
    return load_settings(Environment(directory, os.environ | {name: str(value) for name, value in variables.items()}))


def use_home(directory, **variables):
    settings = load_settings_in(directory, **variables)
    settings.ensure_directory("clickhouse")
    return settings
