"""SQL expressions for the sensor's idle tick, which combines them with Dagster's tables in one statement."""

from materialize_pipeline.postgres.locks import LockKind, build_held_keys_query

IS_COMMAND_RUNNING = t"EXISTS ({build_held_keys_query(LockKind.COMMAND):q})"
USER_SETTINGS_VERSION = t"(SELECT max(version) FROM materialize.choices)"
