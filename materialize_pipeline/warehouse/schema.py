"""Opens the warehouse, and creates or migrates its schema."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.settings import Settings
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.migrations import MIGRATIONS
from materialize_pipeline.warehouse.tables import TABLES, build_create_statement
from materialize_pipeline.warehouse.views import VIEWS

type LockFactory = Callable[[], AbstractContextManager[object]]

_warehouses: dict[tuple[str | None, Path], Warehouse] = {}


def open_warehouse(settings: Settings, lock_server: LockFactory = nullcontext) -> Warehouse:
    """Return this process's client for `settings`, with a current schema.

    `lock_server` excludes other processes while a server is migrated. The embedded engine's lease does that by itself.
    """
    key = settings.clickhouse_url, settings.ensure_directory("clickhouse")
    if key not in _warehouses:
        warehouse = Warehouse(*key)
        migrate_schema(warehouse, lock_server if settings.clickhouse_url else nullcontext)
        _warehouses[key] = warehouse
    return _warehouses[key]


def migrate_schema(warehouse: Warehouse, lock: LockFactory = nullcontext) -> None:
    """Create or migrate the tables. Views store no data, so they are replaced whenever their definitions change."""
    current_version = len(MIGRATIONS) + 1
    current_stamp = f"{current_version} {compute_digest(repr((TABLES, VIEWS)))}"  # Every release reads this format.
    with warehouse.hold_lease():
        warehouse.execute(build_create_statement("state"))
        if _read_stamp(warehouse) == current_stamp:
            return
        with lock():
            stored_version = int(_read_stamp(warehouse).partition(" ")[0] or current_version)
            if stored_version > current_version:
                raise PipelineError(
                    f"ClickHouse has schema version {stored_version}, and this release supports {current_version}. "
                    "Upgrade materialize-pipeline."
                )
            for migrate in MIGRATIONS[stored_version - 1 :]:
                migrate(warehouse)
            for table in TABLES:
                warehouse.execute(build_create_statement(table))
            for view, query in VIEWS.items():
                warehouse.execute(f"CREATE OR REPLACE VIEW {view} AS {query}")
            statement = "INSERT INTO state SELECT 'schema', %(stamp)s"
            warehouse.execute(statement, written_table="state", stamp=current_stamp)


def _read_stamp(warehouse: Warehouse) -> str:
    return warehouse.fetch_scalar(str, "SELECT any(value) FROM state FINAL WHERE key = 'schema'")
