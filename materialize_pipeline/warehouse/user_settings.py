"""Settings that users make by command: registered sources and overrides. Postgres has a copy."""

from collections.abc import Iterable

from materialize_pipeline.domain.user_settings import UserSetting, UserSettingKind
from materialize_pipeline.warehouse.client import Warehouse


def insert_user_settings(warehouse: Warehouse, user_settings: Iterable[UserSetting]) -> None:
    warehouse.insert("choices", user_settings)


def list_user_settings(warehouse: Warehouse) -> list[UserSetting]:
    """Return all settings, including cleared ones, oldest first."""
    return warehouse.rows(UserSetting, "SELECT * FROM choices FINAL ORDER BY version, name")


def list_active_settings(warehouse: Warehouse, kind: UserSettingKind) -> list[UserSetting]:
    """Return the settings of `kind` that are not cleared, oldest first."""
    query = "SELECT * FROM choices FINAL WHERE kind = %(kind)s AND value != '' ORDER BY version, name"
    return warehouse.rows(UserSetting, query, kind=kind)
