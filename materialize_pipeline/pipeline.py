"""The Python API, which the commands also use. It executes the planner's due steps, and loads Dagster only for them."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from materialize_pipeline.categorize.llm.errors import LlmUnavailableError
from materialize_pipeline.domain.holds import HoldReason, get_limit_reason
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.domain.window import Window
from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.orchestration.sensor_pause import SensorPause
from materialize_pipeline.planning.categorizers import build_answer_filter
from materialize_pipeline.planning.planner import Plan, PlanRequest, SelectionPolicy, Step
from materialize_pipeline.planning.snapshot import read_plan
from materialize_pipeline.planning.spending import Deferral
from materialize_pipeline.progress import Progress
from materialize_pipeline.settings import Settings, load_settings
from materialize_pipeline.sources.registry import (
    SourceSpec,
    list_implied_sources,
    resolve_registered_name,
)
from materialize_pipeline.steps.source_holds import cancel_synced_work, release_dry_run_sources
from materialize_pipeline.steps.source_registry import prepare_sources, remove_source, repair_registry
from materialize_pipeline.steps.sync import confirm_unchanged
from materialize_pipeline.stores import Stores
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.answers import UnitCounts, count_units
from materialize_pipeline.warehouse.approvals import hold_units
from materialize_pipeline.warehouse.compaction import purge_replaced_text
from materialize_pipeline.warehouse.items import get_items_version
from materialize_pipeline.warehouse.units import get_high_water_marks
from materialize_pipeline.warehouse.usage import read_run_usage

if TYPE_CHECKING:
    from materialize_pipeline.orchestration.runner import Runner

__all__ = ["Pipeline", "Result", "Window"]

_ALL_TIME = Window()


class Result(Struct, frozen=True):
    run_id: str
    model_version: str
    tally: UnitCounts
    spent: TokenUsage
    stopped: str = ""
    """The error message, if the LLM became unavailable."""
    deferrals: Sequence[Deferral] = ()
    """The pending units that the run was not allowed to send. They do not count in `tally.unfinished`."""


class Pipeline:
    """Loads the settings once, unless `settings` is given. The other arguments override them."""

    def __init__(
        self,
        *,
        model: str | None = None,
        concurrency: int | None = None,
        max_tokens: int | None = None,
        progress: Progress | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings = (settings or load_settings()).apply_flags(
            model=model, concurrency=concurrency, max_tokens=max_tokens
        )
        self.stores = Stores(settings)
        self._sensor_pause = SensorPause(self.stores)
        self._progress = progress or Progress()

    def run(self, sources: Sequence[str] = (), *, window: Window = _ALL_TIME, force: bool = False) -> Result:
        """Sync, build the graph, categorize, and backfill membership."""
        with self.synced(sources, has_window=window != _ALL_TIME):
            return self.categorize(window, force=force)

    @contextmanager
    def synced(
        self, sources: Sequence[str], *, dry_run: bool = False, has_window: bool = False, **options: str | None
    ) -> Iterator[tuple[str, ...]]:
        """Sync, and keep the sensor paused until the context exits. Yield the sources that the run names.

        If a registered source fails, the others are still processed: its error is raised when the context exits.
        """
        settings, names, sync_error = self.stores.settings, [], None
        limit_reason = get_limit_reason(has_window=has_window, max_tokens=settings.max_tokens)
        with self._run_exclusively():
            try:
                names = self._sync(sources, HoldReason.DRY_RUN if dry_run else limit_reason, **options)
            except PipelineError as error:
                if sources or not get_items_version(self.stores.warehouse):
                    raise
                sync_error = error
            if not names and settings.model:
                names = list_implied_sources(self.stores.warehouse)
                release_dry_run_sources(self.stores, [] if dry_run else names)
            yield tuple(names)
        if sync_error:
            raise sync_error

    def sync(self, sources: Sequence[str] = (), *, date_order: str | None = None, file_repo: str | None = None) -> None:
        """Sync and register `sources`. If it is empty, sync all registered sources."""
        self._sync(sources, None, date_order=date_order, file_repo=file_repo)

    def _sync(
        self,
        sources: Sequence[str],
        hold_reason: HoldReason | None,
        *,
        date_order: str | None = None,
        file_repo: str | None = None,
    ) -> list[str]:
        """Return the registered names of `sources`."""
        stores, caller_settings = self.stores, self._get_caller_settings()
        sources = [sources] if isinstance(sources, str | os.PathLike) else sources
        # This also rejects a mistyped source before any store is created.
        names = [SourceSpec(os.fspath(source), date_order, file_repo).resolve(caller_settings) for source in sources]
        specs = prepare_sources(stores, [SourceSpec(name, date_order, file_repo) for name in names], hold_reason)
        if not specs and not get_high_water_marks(stores.warehouse).revision:
            raise InputError("No source is known yet. Name one, as in `materialize-pipeline run .`")
        if confirm_unchanged(stores, specs, lambda result: self._progress.show_message(str(result))):
            self._progress.show_message("No source has changed.")
        else:
            self._start_runner().sync_sources(names, date_order, file_repo, hold_reason)
        return names

    def remove_source(self, source: str) -> None:
        """Unregister `source`, and delete the items that no other source has."""
        repair_registry(self.stores)
        name = resolve_registered_name(source, self.stores.warehouse, self._get_caller_settings())
        record_count = remove_source(self.stores, name)
        self.refresh()
        with self.stores.lock_items():
            purge_replaced_text(self.stores.warehouse)
        self._progress.show_message(f"Removed {name}, and its records of {format_count(record_count, 'item')}.")

    def categorize(self, window: Window = _ALL_TIME, *, force: bool = False) -> Result:
        """Run every step after the sync. If the LLM becomes unavailable, received answers still reach the views."""
        with self._run_exclusively():
            return self._categorize(window, force=force)

    def _categorize(self, window: Window, *, force: bool) -> Result:
        run_id, error_message = str(uuid.uuid4()), ""
        request = PlanRequest(build_answer_filter(self.stores, run_id if force else ""), window)
        request, plan = self._update_graph(request)
        if hold_reason := get_limit_reason(has_window=window != _ALL_TIME, max_tokens=self.stores.settings.max_tokens):
            hold_units(self.stores.warehouse, hold_reason)
        if plan.units:
            self._progress.start_stage("Categorizing", [unit.partition_key for unit in plan.units])
            try:
                self._start_runner().run_chunks(plan.units, window, run_id, force=force)
            except LlmUnavailableError as error:
                error_message = str(error)
        if Step.MEMBERSHIP in plan.steps:
            self._start_runner().finalize_membership()
        counts = count_units(self.stores.warehouse, request.answer_filter, window, run_id)
        counts = replace(counts, unfinished=counts.unfinished - sum(deferral.units for deferral in plan.deferrals))
        usage = read_run_usage(self.stores.warehouse, [run_id] if plan.units else [])
        return Result(run_id, request.answer_filter.model_version, counts, usage, error_message, plan.deferrals)

    def prepare_dry_run(self) -> None:
        """Build the graph, and keep the sensor from buying what is pending."""
        self.build_graph()
        hold_units(self.stores.warehouse, HoldReason.DRY_RUN)

    def build_graph(self) -> None:
        """Update units and effort. Call no categorizer, and keep the answers that the views show."""
        self._update_graph(self._build_request_without_categorizing(SelectionPolicy.IF_UNSET))

    def refresh(self) -> None:
        """Update all views from the stored items, overrides and answers. Call no categorizer."""
        _, plan = self._update_graph(self._build_request_without_categorizing(SelectionPolicy.IF_TAXONOMY_CHANGED))
        if Step.MEMBERSHIP in plan.steps:
            self._start_runner().finalize_membership()

    @contextmanager
    def _run_exclusively(self) -> Iterator[None]:
        """Keep the sensor paused from the first run on. After Ctrl-C, keep it from finishing the work."""
        with self._sensor_pause:
            try:
                yield
            except KeyboardInterrupt:
                if self._sensor_pause.is_active:
                    cancel_synced_work(self.stores, time.time())
                raise

    def _build_request_without_categorizing(self, selection_policy: SelectionPolicy) -> PlanRequest:
        return PlanRequest(build_answer_filter(self.stores), selection_policy=selection_policy, categorize=False)

    def _update_graph(self, request: PlanRequest) -> tuple[PlanRequest, Plan]:
        """Run the graph step if it is due. Return the request and the plan for the steps after it."""
        plan = read_plan(self.stores, request, lambda: self._start_runner().list_registered_keys())
        if Step.GRAPH not in plan.steps:
            return request, plan
        forced_run_id = request.answer_filter.forced_run_id
        self._start_runner().dispatch_graph(request.window, forced_run_id, show_answers=plan.selects_categorizer)
        # Adaptation can change the model version.
        request = replace(request, answer_filter=build_answer_filter(self.stores, forced_run_id))
        return request, read_plan(self.stores, request)

    def _get_caller_settings(self) -> Settings:
        """Return settings that resolve a source's path against the current directory, as any Python function would."""
        settings = self.stores.settings
        return replace(settings, environment=replace(settings.environment, working_directory=Path.cwd()))

    def _start_runner(self) -> Runner:
        """Pause the sensor and load Dagster."""
        self._sensor_pause.begin()
        return self._runner

    @cached_property
    def _runner(self) -> Runner:
        self._progress.start_stage("Starting Dagster")
        from materialize_pipeline.orchestration.runner import Runner

        return Runner(self.stores, self._progress)
