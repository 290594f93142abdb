"""The code location that Dagster loads. Each run and each tick reloads the settings, so an edit needs no restart."""

from materialize_pipeline.orchestration.defs import build_defs
from materialize_pipeline.settings import load_settings
from materialize_pipeline.stores import Stores

_settings = load_settings()

defs = build_defs(_settings, open_stores=lambda: Stores(load_settings(_settings.environment)))
