"""Postgres's copy of the registered sources and the overrides."""

from collections.abc import Sequence

from msgspec.structs import astuple

from materialize_pipeline.domain.user_settings import UserSetting
from materialize_pipeline.postgres.connection import Connection


def merge_user_settings(connection: Connection, user_settings: Sequence[UserSetting]) -> list[UserSetting]:
    """Store each of `user_settings` that is newer than its stored copy, and return all stored settings."""
    if user_settings:
        kinds, names, values, versions = map(list, zip(*map(astuple, user_settings), strict=True))
        connection.execute(t"""
            INSERT INTO materialize.choices
            SELECT * FROM unnest({kinds}::text[], {names}::text[], {values}::text[], {versions}::bigint[])
            ORDER BY 1, 2  -- Concurrent writers must lock rows in one order.
            ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value, version = excluded.version
            WHERE excluded.version > choices.version""")
    cursor = connection.execute("SELECT kind, name, value, version FROM materialize.choices")
    return [UserSetting(*row) for row in cursor]
