"""The post-sync sensor: it launches the planner's next due step, when no conflicting run is active."""

import time
from collections.abc import Sequence

import dagster as dg
from msgspec.structs import replace

from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.orchestration import partitions
from materialize_pipeline.orchestration.cancellations import hold_cancelled_work
from materialize_pipeline.orchestration.cursor import MIN_IDLE_SECONDS, Cursor, Skip
from materialize_pipeline.orchestration.failures import simplify_errors
from materialize_pipeline.orchestration.instance.runs import (
    has_active_backfill,
    is_chunk_run,
    list_live_runs,
    read_activity,
)
from materialize_pipeline.orchestration.jobs import chunk_job, graph_job, membership_job, sync_job
from materialize_pipeline.orchestration.resources import StoresFactory
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.planning.planner import Plan, SelectionPolicy, Step, build_plan, is_selected
from materialize_pipeline.planning.snapshot import build_unattended_request, read_snapshot
from materialize_pipeline.planning.spending import LimitReason
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.items import get_items_version
from materialize_pipeline.warehouse.membership import hash_membership_inputs


def build_sensor(open_stores: StoresFactory) -> dg.SensorDefinition:
    """The stores are injected here, not as a Dagster resource: building one opens the instance on every idle tick."""

    @dg.sensor(
        jobs=[graph_job, chunk_job, membership_job],
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def after_sync(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Launches the next step from synced items to current membership. It reads the stores, so it misses no sync."""
        with simplify_errors():
            return _evaluate_tick(context, open_stores())

    return after_sync


def _evaluate_tick(context: dg.SensorEvaluationContext, stores: Stores) -> list[dg.RunRequest] | dg.SkipReason:
    """An idle tick costs one Postgres query."""
    cursor, activity = Cursor.decode(context.cursor), read_activity(stores)
    if activity.has_command:
        return dg.SkipReason("Waiting for `materialize-pipeline run` to end.")
    live_runs = list_live_runs(context.instance) if activity.has_runs else []
    activity_digest = compute_digest(
        (activity, replace(stores.settings.config, postgres_url=None, clickhouse_url=None))
    )
    if cursor.is_idle(activity_digest):
        return dg.SkipReason(cursor.idle_period.skip.reason)
    result = _request_next_runs(stores, context.instance, live_runs, cursor)
    if isinstance(result, Skip):
        cursor.begin_idle_period(result, activity_digest)
    elif read_activity(stores) != activity:  # The plan may be based on a partial write of the new run or command.
        return dg.SkipReason("A run or command has just started or ended.")
    context.update_cursor(cursor.encode())
    return dg.SkipReason(result.reason) if isinstance(result, Skip) else result


def _request_next_runs(
    stores: Stores, instance: dg.DagsterInstance, live_runs: Sequence[dg.DagsterRun], cursor: Cursor
) -> list[dg.RunRequest] | Skip:
    live_job_names = {run.job_name for run in live_runs if not is_chunk_run(run)}
    if live_job_names - {sync_job.name}:
        return Skip("Waiting for a run to end.")
    if live_runs and _has_run_just_started(instance):
        return Skip("Waiting for a run to end.", expires=True)
    if not get_items_version(stores.warehouse):
        return Skip("Nothing is synced yet. Run `materialize-pipeline sync SOURCE`.")

    cursor.cancellations_until = hold_cancelled_work(stores, instance, cursor.cancellations_until)
    plan, run_id = _plan_unattended_run(stores, instance, cursor)
    if graph_step := plan.steps.get(Step.GRAPH):
        if live_job_names:
            return Skip("Waiting for the sync to end.")
        if cursor.try_launch(graph_job.name, f"{run_id} {graph_step.reason}"):
            return [dg.RunRequest(job_name=graph_job.name)]
        return Skip("The last build of the graph failed. It is retried after a backoff.", expires=True)
    if any(map(is_chunk_run, live_runs)) or has_active_backfill(instance):
        return Skip("Waiting for the chunks to end.")

    is_membership_stale = Step.MEMBERSHIP in plan.steps and not plan.steps[Step.MEMBERSHIP].is_follow_up
    # Membership goes before a retry of the chunks, so that received answers do not wait for failing units.
    is_first_attempt = not cursor.has_launched(chunk_job.name, run_id)
    is_membership_next = is_membership_stale and not (plan.units and is_first_attempt)
    if is_membership_next and cursor.try_launch(membership_job.name, hash_membership_inputs(stores.warehouse)):
        return [dg.RunRequest(job_name=membership_job.name)]
    if plan.units and cursor.try_launch(chunk_job.name, run_id):
        run_config = {"ops": {"work_unit_investments": {"config": {"run_id": run_id}}}}
        return [
            dg.RunRequest(job_name=chunk_job.name, tags=tags, run_config=run_config)
            for tags in partitions.build_chunk_tags(instance, plan.units, stores.settings.dagster.chunk_size)
        ]

    if is_membership_stale:
        return Skip("The last backfill of membership failed. It is retried after a backoff.", expires=True)
    if plan.units:
        return Skip("The last chunks left units pending. They are retried after a backoff.", expires=True)
    has_retries = any(deferral.reason is LimitReason.BACKOFF for deferral in plan.deferrals)
    if not has_retries:
        cursor.launches.clear()
    return Skip("\n".join(map(str, plan.deferrals)) or "All is current.", expires=has_retries)


def _has_run_just_started(instance: dg.DagsterInstance) -> bool:
    """Planning beside a short run would take the embedded ClickHouse from it, and find nothing to launch."""
    [record] = instance.get_run_records(limit=1)
    return not record.dagster_run.is_finished and time.time() - record.create_timestamp.timestamp() < MIN_IDLE_SECONDS


def _plan_unattended_run(stores: Stores, instance: dg.DagsterInstance, cursor: Cursor) -> tuple[Plan, str]:
    """Return the plan and its logical run id."""
    answer_filter = build_answer_filter(stores)
    request = build_unattended_request(stores, answer_filter)
    snapshot = read_snapshot(stores, request, lambda: partitions.list_registered_keys(instance))
    if is_selected(snapshot.selected_categorizer, answer_filter):
        cursor.model_version = answer_filter.model_version
    # A model that a command selected stays in the views until the data or the configured model changes.
    if cursor.model_version == answer_filter.model_version:
        request = replace(request, selection_policy=SelectionPolicy.IF_TAXONOMY_CHANGED)
    return build_plan(snapshot, request), request.unattended_run_id
