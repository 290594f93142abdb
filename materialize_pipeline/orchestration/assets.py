"""The four assets. Each is a few calls into `steps`, which can be tested without Dagster."""

import warnings
from collections.abc import Iterator
from functools import partial

import dagster as dg
from msgspec.structs import asdict

from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.orchestration import metadata, partitions
from materialize_pipeline.orchestration.cache_resource import CacheResource
from materialize_pipeline.orchestration.chunk_report import report_interruption, report_results
from materialize_pipeline.orchestration.config import GraphConfig, InvestmentConfig, ModelConfig, SyncConfig
from materialize_pipeline.orchestration.failures import simplify_errors
from materialize_pipeline.orchestration.instance.history import expire_history
from materialize_pipeline.orchestration.instance.partition_events import record_totals
from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY, PartitionRecorder
from materialize_pipeline.orchestration.instance.runs import get_logical_run_id
from materialize_pipeline.orchestration.maintenance import run_maintenance
from materialize_pipeline.orchestration.reconciliation import reconcile_partitions
from materialize_pipeline.orchestration.resources import ProgressResource, StoresResource
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.planning.freshness import is_graph_current
from materialize_pipeline.steps.categorizer import adapt_local_categorizer, select_categorizer
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.steps.chunk.run import ChunkRequest, run_chunk
from materialize_pipeline.steps.dispatch import dispatch_graph
from materialize_pipeline.steps.finalize import finalize_membership
from materialize_pipeline.steps.reconcile import reconcile_stores
from materialize_pipeline.steps.sync import SyncResult, sync_sources

GROUP_NAME = "investments"

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)


@dg.asset(
    description=(
        "One row per commit, pull request and issue, read incrementally from each source.\n\n"
        + metadata.ADD_SOURCE_HINT
    ),
    group_name=GROUP_NAME,
    kinds={"python", "clickhouse"},
    metadata=metadata.describe_view("work_items"),
)
def work_items(
    context: dg.AssetExecutionContext, config: SyncConfig, stores: StoresResource, progress: ProgressResource
) -> dg.MaterializeResult[None]:
    results = []

    def report_result(result: SyncResult) -> None:
        results.append(result)
        context.log.info(str(result))
        progress.show_message(str(result))

    progress.start_stage("Syncing")
    with simplify_errors():
        expire_history(context.instance, stores.settings.dagster)  # Scheduled syncs run even if nothing else does.
        sync_sources(stores, config.build_specs(stores.settings.project_directory), report_result, config.hold_reason)
    if not results:
        context.log.warning(f"No source was synced. {metadata.ADD_SOURCE_HINT}")
    return dg.MaterializeResult(metadata=metadata.summarize_sync(results))


@dg.asset(
    deps=[work_items],
    group_name=GROUP_NAME,
    kinds={"python", "clickhouse"},
    metadata=metadata.describe_view("work_unit_effort"),
)
def work_graph(
    context: dg.AssetExecutionContext, config: GraphConfig, stores: StoresResource, progress: ProgressResource
) -> dg.MaterializeResult[None]:
    """Links items into work units, counts their effort, selects their evidence, and registers a partition for each."""
    progress.start_stage("Building the graph")
    with simplify_errors(), stores.lock_items():
        stores = stores.apply_flags(model=config.model)
        reconcile_stores(stores)
        keys = partitions.load_registered_keys(context.instance, stores)
        last_revision = max(map(parse_revision, keys), default=0)
        result = None if is_graph_current(stores) else dispatch_graph(stores, last_revision=last_revision)
        adapt_local_categorizer(stores)
        answer_filter = build_answer_filter(stores, (config.run_id or context.run.run_id) if config.force else "")
        if config.show_answers:
            select_categorizer(stores, answer_filter)
        window = config.build_window(stores.warehouse)
        if unit_ids := partitions.find_retired_pending_units(stores, keys, answer_filter, window):
            dispatch_graph(stores, renewed_ids=unit_ids, last_revision=last_revision)
        new_key_count = partitions.register_new_keys(context, stores)
        effort_metadata = metadata.describe_effort(stores)
    summary = {**(asdict(result) if result else {}), "new partitions": new_key_count}
    context.log.info(metadata.format_summary(summary))
    return dg.MaterializeResult(metadata=summary | effort_metadata)


@dg.asset(
    deps=[work_graph],
    partitions_def=partitions.work_units,
    backfill_policy=dg.BackfillPolicy.single_run(),
    output_required=False,
    group_name=GROUP_NAME,
    kinds={"openai", "postgres", "clickhouse"},
    metadata=metadata.describe_view("work_unit_investments"),
)
def work_unit_investments(
    context: dg.AssetExecutionContext,
    config: InvestmentConfig,
    stores: StoresResource,
    cache: CacheResource,
    progress: ProgressResource,
) -> Iterator[dg.MaterializeResult[None]]:
    """One partition per work unit: its investment mix.

    A chunk of partitions checks its Postgres checkpoints, then the input hashes in ClickHouse, then the cache, and
    calls the categorizer only for the rest. The job `retry_failed` retries all failed partitions in one run.
    """
    op_context, keys, all_results = context.op_execution_context, context.partition_keys, []
    recorder = PartitionRecorder.from_context(op_context)

    def record_results(results: list[PartitionResult]) -> None:
        all_results.extend(results)
        progress.advance(result.key for result in results)
        if len(keys) > 1 or results[0].status in ("failed", "deferred"):
            recorder.record_results(results)

    with simplify_errors():
        stores = stores.apply_flags(model=config.model, max_tokens=config.max_tokens, concurrency=config.concurrency)
        partitions.validate_keys(stores, keys)
        run_id = config.run_id or get_logical_run_id(context.instance, context.run)
        request = ChunkRequest(run_id, config.build_window(stores.warehouse), config.force)
        with report_interruption(op_context, len(keys), all_results):
            statistics = run_chunk(stores, keys, request, partial(cache.open, stores.postgres_url), record_results)
        summary = report_results(op_context, stores, run_id, all_results)
    if len(keys) == 1 and not statistics.deferred:  # Downstream steps of this run execute only after an output.
        yield dg.MaterializeResult(metadata=summary)
        recorder.record_results(all_results)  # Dagster copies an output's metadata to other events, so it has no title.
    else:
        context.log_event(dg.AssetObservation(INVESTMENTS_KEY, description="A chunk finished.", metadata=summary))


@dg.asset(
    deps=[work_unit_investments],
    group_name=GROUP_NAME,
    kinds={"sql", "clickhouse"},
    metadata=metadata.describe_view("work_unit_membership"),
)
def work_unit_membership(
    context: dg.AssetExecutionContext, config: ModelConfig, stores: StoresResource, progress: ProgressResource
) -> dg.MaterializeResult[None]:
    """One row per item and category, projected from the stored answers over the whole graph, with no LLM."""
    progress.start_stage("Backfilling membership")
    with simplify_errors():
        stores = stores.apply_flags(model=config.model)
        summary = metadata.summarize_membership(stores, finalize_membership(stores))
        mix = metadata.summarize_mix(stores)
        reconcile_partitions(context.op_execution_context, stores, partitions.list_registered_keys(context.instance))
        summary |= mix | {"partitions retired": run_maintenance(context.instance, stores)}
        record_totals(context.instance, mix | metadata.summarize_totals(stores))
    context.log.info(metadata.format_summary(summary))
    return dg.MaterializeResult(metadata=summary)
