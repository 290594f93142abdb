"""Both stores, opened from settings on first use. A command that needs no Postgres never imports psycopg."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from materialize_pipeline.domain.user_settings import UserSetting, UserSettingKind
from materialize_pipeline.embedded.postgres import get_postgres_url
from materialize_pipeline.errors import InputError
from materialize_pipeline.home.settings_record import HINT_WITHOUT_FILE, record_no_settings_file
from materialize_pipeline.settings import Settings, get_taxonomy
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.schema import open_warehouse
from materialize_pipeline.warehouse.settings_traces import shows_custom_settings
from materialize_pipeline.warehouse.state import get_next_version
from materialize_pipeline.warehouse.user_settings import insert_user_settings, list_user_settings

if TYPE_CHECKING:
    from materialize_pipeline.cache import PostgresCache
    from materialize_pipeline.postgres.connection import Connection


class Stores:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def apply_flags(self, **flags: object) -> Stores:
        """Return the same stores under `Settings.apply_flags`."""
        return Stores(self.settings.apply_flags(**flags))

    @cached_property
    def warehouse(self) -> Warehouse:
        warehouse = open_warehouse(self.settings, self._lock_schema)
        if self.settings.may_lack_config_file:
            _require_no_settings_file(self.settings, warehouse)
        return warehouse

    @cached_property
    def postgres_url(self) -> str:
        """The URL of a running server with a current schema."""
        from materialize_pipeline.postgres.schema import migrate_schema

        url = get_postgres_url(self.settings)
        migrate_schema(url)
        return url

    def connect(self) -> AbstractContextManager[Connection]:
        from materialize_pipeline.postgres.connection import connect

        return connect(self.postgres_url)

    @asynccontextmanager
    async def open_cache(self) -> AsyncIterator[PostgresCache]:
        from materialize_pipeline.cache import PostgresCache
        from materialize_pipeline.postgres.errors import translate_postgres_errors

        with translate_postgres_errors():
            async with PostgresCache(self.postgres_url) as cache:
                yield cache

    def lock_items(self) -> AbstractContextManager[object]:
        """Become the only writer of the items and the graph."""
        from materialize_pipeline.postgres.locks import LockKind, hold_lock

        return hold_lock(self.postgres_url, LockKind.ITEMS)

    def _lock_schema(self) -> AbstractContextManager[object]:
        from materialize_pipeline.postgres.schema import hold_schema_lock

        return hold_schema_lock(self.postgres_url)

    def save_user_settings(
        self, kind: UserSettingKind, values: Mapping[str, object], *, keep_order: bool = False
    ) -> None:
        """Store `values`, by name, in both stores. None clears a setting. `keep_order` gives each its own version."""
        version = self._get_next_setting_version()
        self._insert_user_settings(
            UserSetting(kind, name, _encode_value(value), version + index * keep_order)
            for index, (name, value) in enumerate(values.items())
        )

    def rename_user_setting(self, kind: UserSettingKind, name: str, new_name: str, value: object) -> None:
        """Move a setting to `new_name`. It keeps its version, unless that name had a higher one."""
        new_version = self._get_next_setting_version()
        versions = {row.name: row.version for row in list_user_settings(self.warehouse) if row.kind == kind}
        version = max(versions[name], versions.get(new_name, 0) + 1)
        self._insert_user_settings(
            [UserSetting(kind, new_name, _encode_value(value), version), UserSetting(kind, name, "", new_version)]
        )

    def _get_next_setting_version(self) -> int:
        self.reconcile_user_settings()  # Postgres can have higher versions than a restored ClickHouse.
        return get_next_version(max((setting.version for setting in list_user_settings(self.warehouse)), default=0))

    def _insert_user_settings(self, user_settings: Iterable[UserSetting]) -> None:
        insert_user_settings(self.warehouse, user_settings)
        self.reconcile_user_settings()

    def reconcile_user_settings(self) -> None:
        """Copy to each store the user settings that only the other has, so that losing one store loses none."""
        from materialize_pipeline.postgres.user_settings import merge_user_settings

        warehouse_settings = list_user_settings(self.warehouse)
        with self.connect() as connection:
            all_settings = merge_user_settings(connection, warehouse_settings)
        insert_user_settings(self.warehouse, set(all_settings) - set(warehouse_settings))


def _require_no_settings_file(settings: Settings, warehouse: Warehouse) -> None:
    """Refuse stores that were filled under a settings file. Otherwise record that the home has none."""
    if shows_custom_settings(warehouse, get_taxonomy(settings).digest, has_rules=bool(settings.rules)):
        raise InputError(
            f"The stores of the home {settings.home_directory} were filled under a taxonomy or rules, but "
            f"{settings.config_file} does not exist.\n"
            f"Run once with MATERIALIZE_CONFIG set to their settings file. {HINT_WITHOUT_FILE}"
        )
    record_no_settings_file(settings.home_directory)


def _encode_value(value: object) -> str:
    return "" if value is None else msgspec.json.encode(value).decode()
