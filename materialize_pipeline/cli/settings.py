"""The one call of `load_settings` for a command."""

from materialize_pipeline.settings import Settings, load_settings


def load_command_settings(**flags: object) -> Settings:
    """Load this process's settings. Each flag that is not None replaces the setting of the same name."""
    return load_settings().apply_flags(**flags)
