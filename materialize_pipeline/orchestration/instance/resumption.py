"""Resumes the backfills that a stop of `dev`, or of its machine, interrupted."""

from typing import Any

import dagster as dg
from dagster._core.definitions.selector import JobSubsetSelector
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.execution.plan.resume_retry import ReexecutionStrategy
from dagster._core.workspace.context import IWorkspaceProcessContext

from materialize_pipeline.orchestration.home import CODE_LOCATION
from materialize_pipeline.orchestration.instance.runs import INTERRUPTED_TAG, list_live_runs


def resume_backfills(context: IWorkspaceProcessContext[Any]) -> None:
    """Re-execute each interrupted run within its backfill, on the same budget and with the same forced answers.

    Call it before the backfill daemon starts, which would end the backfill as failed.
    """
    instance, workspace = context.instance, context.create_request_context()
    list_live_runs(instance)  # Fails and marks the runs whose process was killed.
    for backfill in instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED])):
        runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill.backfill_id}))
        resumed_run_ids = {run.parent_run_id for run in runs}
        for run in runs:
            is_interrupted = run.status is dg.DagsterRunStatus.FAILURE and run.tags.get(INTERRUPTED_TAG) == run.run_id
            if is_interrupted and run.run_id not in resumed_run_ids:
                location = workspace.get_code_location(CODE_LOCATION)
                selector = JobSubsetSelector(
                    CODE_LOCATION, "__repository__", run.job_name, None, run.asset_selection, run.asset_check_selection
                )
                new_run = instance.create_reexecuted_run(
                    parent_run=run,
                    request_context=workspace,
                    code_location=location,
                    remote_job=location.get_job(selector),
                    strategy=ReexecutionStrategy.ALL_STEPS,
                    use_parent_run_tags=True,
                )
                instance.submit_run(new_run.run_id, workspace)
