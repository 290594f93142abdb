"""The sync schedule."""

import dagster as dg

from materialize_pipeline.errors import InputError
from materialize_pipeline.orchestration.failures import simplify_errors
from materialize_pipeline.orchestration.instance.cron import is_valid_cron
from materialize_pipeline.orchestration.instance.runs import list_live_runs
from materialize_pipeline.orchestration.jobs import sync_job
from materialize_pipeline.orchestration.resources import StoresFactory
from materialize_pipeline.sources.registry import list_registered_sources
from materialize_pipeline.steps.reconcile import reconcile_stores


def build_sync_schedule(cron: str, open_stores: StoresFactory) -> dg.ScheduleDefinition:
    if not is_valid_cron(cron):
        raise InputError(
            f"dagster.sync_schedule in materialize.toml is not a cron expression: {cron!r}. "
            'Write five fields, as in "0 * * * *", or "" for no schedule.'
        )

    @dg.schedule(cron_schedule=cron, job=sync_job, default_status=dg.DefaultScheduleStatus.RUNNING)
    def sync_sources(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Syncs the registered sources. The sensor launches the later steps."""
        with simplify_errors():
            if any(run.job_name == sync_job.name for run in list_live_runs(context.instance)):
                return dg.SkipReason("The last sync has not ended.")
            stores = open_stores()
            reconcile_stores(stores)
            if not list_registered_sources(stores.warehouse):
                return dg.SkipReason("No source is known yet. Run `materialize-pipeline sync SOURCE`.")
            return dg.RunRequest()

    return sync_sources
