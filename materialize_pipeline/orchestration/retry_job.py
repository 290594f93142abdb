"""The job that retries every failed unit. A backfill of scattered keys would make one run and one request for each."""

from functools import partial

import dagster as dg

from materialize_pipeline.orchestration import partitions
from materialize_pipeline.orchestration.cache_resource import CacheResource
from materialize_pipeline.orchestration.chunk_report import report_interruption, report_results
from materialize_pipeline.orchestration.config import LlmConfig
from materialize_pipeline.orchestration.failures import simplify_errors
from materialize_pipeline.orchestration.instance.recording import PartitionRecorder
from materialize_pipeline.orchestration.instance.runs import get_logical_run_id
from materialize_pipeline.orchestration.resources import StoresResource
from materialize_pipeline.steps.chunk.results import PartitionResult
from materialize_pipeline.steps.chunk.retry import plan_retries
from materialize_pipeline.steps.chunk.run import ChunkRequest, run_chunk


@dg.op
def retry_failed_units(
    context: dg.OpExecutionContext, config: LlmConfig, stores: StoresResource, cache: CacheResource
) -> None:
    """Categorizes the units whose last attempt failed, also under `force`."""
    recorder = PartitionRecorder.from_context(context)
    all_results: list[PartitionResult] = []

    def record_results(results: list[PartitionResult]) -> None:
        all_results.extend(results)
        recorder.record_results([result for result in results if result.key in registered_keys])

    with simplify_errors():
        registered_keys = set(partitions.list_registered_keys(context.instance))
        stores = stores.apply_flags(max_tokens=config.max_tokens, concurrency=config.concurrency)
        run_id = config.run_id or get_logical_run_id(context.instance, context.run)
        chunks, open_cache = plan_retries(stores, config.model), partial(cache.open, stores.postgres_url)
        keys = [key for chunk in chunks for key in chunk.keys]
        recorder.record_plan(registered_keys.intersection(keys))
        with report_interruption(context, len(keys), all_results):
            for chunk in chunks:
                request = ChunkRequest(run_id, force=chunk.force)
                run_chunk(stores.apply_flags(model=chunk.model), chunk.keys, request, open_cache, record_results)
        context.add_output_metadata(report_results(context, stores, run_id, all_results))


@dg.job(name="retry_failed", description="Retry all failed units in one run, in packed requests.")
def retry_job() -> None:
    retry_failed_units()
