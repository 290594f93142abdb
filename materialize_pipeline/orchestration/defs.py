"""Assembles the definitions, and injects their resources."""

import dagster as dg

from materialize_pipeline.orchestration import assets, checks, jobs
from materialize_pipeline.orchestration.cache_resource import CacheResource
from materialize_pipeline.orchestration.resources import StoresFactory, build_stores_resource
from materialize_pipeline.orchestration.retry_job import retry_job
from materialize_pipeline.orchestration.schedules import build_sync_schedule
from materialize_pipeline.orchestration.sensors import build_sensor
from materialize_pipeline.progress import Progress
from materialize_pipeline.settings import Settings
from materialize_pipeline.stores import Stores


def build_defs(
    settings: Settings,
    *,
    open_stores: StoresFactory | None = None,
    cache: CacheResource | None = None,
    progress: Progress | None = None,
) -> dg.Definitions:
    """`open_stores` is called once for each run and each tick. By default it opens the stores of `settings`."""
    open_stores = open_stores or (lambda: Stores(settings))
    cron = settings.dagster.sync_schedule
    return dg.Definitions(
        assets=[assets.work_items, assets.work_graph, assets.work_unit_investments, assets.work_unit_membership],
        asset_checks=[checks.graph_checks, checks.membership_checks],
        jobs=[jobs.sync_job, jobs.graph_job, jobs.chunk_job, jobs.membership_job, retry_job],
        schedules=[build_sync_schedule(cron, open_stores)] if cron else [],
        sensors=[build_sensor(open_stores)],
        resources={
            "stores": build_stores_resource(open_stores),
            "cache": cache or CacheResource(),
            "progress": progress or Progress(),
        },
        # A run's steps are sequential, so a process for each would only add start-up time.
        executor=dg.in_process_executor,
    )
