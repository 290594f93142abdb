"""Executes jobs in this process, on the instance that the UI and the daemon use."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import dagster as dg

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.domain.window import Window
from materialize_pipeline.errors import PipelineError
from materialize_pipeline.orchestration import assets, jobs, partitions
from materialize_pipeline.orchestration.config import GraphConfig, InvestmentConfig, ModelConfig, SyncConfig
from materialize_pipeline.orchestration.defs import build_defs
from materialize_pipeline.orchestration.failures import UnitsFailedError, simplify_errors
from materialize_pipeline.orchestration.instance.opening import open_instance
from materialize_pipeline.orchestration.maintenance import prevent_key_retirement
from materialize_pipeline.progress import Progress
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import PendingUnit

_SILENT_LOGGERS = {"console": {"config": {"log_level": "CRITICAL"}}}


class Runner:
    """Each run's config repeats the flags of `stores.settings`, so that the UI re-executes the run with them."""

    def __init__(self, stores: Stores, progress: Progress) -> None:
        self._stores, self._settings = stores, stores.settings
        self._defs = build_defs(stores.settings, open_stores=lambda: stores, progress=progress)
        with simplify_errors():
            self.instance = open_instance(stores.settings, stores.postgres_url)

    def list_registered_keys(self) -> Sequence[str]:
        with simplify_errors():
            return partitions.list_registered_keys(self.instance)

    def sync_sources(
        self, names: list[str], date_order: str | None, file_repo: str | None, hold_reason: HoldReason | None
    ) -> None:
        config = SyncConfig(sources=names, date_order=date_order, file_repo=file_repo, hold_reason=hold_reason)
        self._execute(jobs.sync_job.name, assets.work_items, config)

    def dispatch_graph(self, window: Window, forced_run_id: str, *, show_answers: bool) -> None:
        config = self._build_config(GraphConfig, window, forced_run_id or None, force=bool(forced_run_id))
        self._execute(jobs.graph_job.name, assets.work_graph, config(show_answers=show_answers))

    def run_chunks(self, units: list[PendingUnit], window: Window, run_id: str, *, force: bool) -> None:
        """A chunk with failed units does not stop the later ones: its failures are stored."""
        config = self._build_config(InvestmentConfig, window, run_id, force=force)()
        with simplify_errors(), prevent_key_retirement(self._stores):
            for tags in partitions.build_chunk_tags(self.instance, units, self._settings.dagster.chunk_size):
                with suppress(UnitsFailedError):
                    self._execute(jobs.chunk_job.name, assets.work_unit_investments, config, tags)

    def finalize_membership(self) -> None:
        config = ModelConfig(model=self._settings.categorizer)
        self._execute(jobs.membership_job.name, assets.work_unit_membership, config)

    def _build_config[Config: InvestmentConfig](
        self, config_type: type[Config], window: Window, run_id: str | None, *, force: bool
    ) -> Callable[..., Config]:
        return partial(
            config_type,
            model=self._settings.categorizer,
            max_tokens=self._settings.max_tokens,
            concurrency=self._settings.concurrency,
            from_date=window.first_day.isoformat() if window.first_day else None,
            to_date=window.last_day.isoformat() if window.last_day else None,
            repos=list(window.repos),
            run_id=run_id,
            force=force,
        )

    def _execute(
        self, job_name: str, asset: dg.AssetsDefinition, config: dg.Config, tags: dict[str, str] | None = None
    ) -> None:
        run_config = dg.RunConfig(ops={asset.op.name: config}, loggers=_SILENT_LOGGERS)
        job = self._defs.resolve_job_def(job_name)
        try:
            with simplify_errors():
                result = _call_outside_event_loop(partial(job.execute_in_process, run_config, self.instance, tags=tags))
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        for check in result.get_asset_check_evaluations():
            if not check.passed and check.severity is dg.AssetCheckSeverity.ERROR:
                figures = ", ".join(f"{name} {value.value}" for name, value in check.metadata.items())
                raise PipelineError(f"The check {check.check_name} failed ({figures}). Please report this as a bug.")


def _call_outside_event_loop[T](function: Callable[[], T]) -> T:
    """Steps run their own event loops, which cannot be nested in the caller's, such as a notebook's."""
    if not _is_event_loop_running():
        return function()
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


def _is_event_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
