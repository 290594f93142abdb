"""Typed run config. It is stored and shown in the UI, so it never contains credentials."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, ValidationError

from materialize_pipeline.domain.abbreviations import resolve_repo
from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.domain.window import Window
from materialize_pipeline.errors import InputError
from materialize_pipeline.sources.registry import SourceSpec
from materialize_pipeline.text import quote_value
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.items import list_repos


class SyncConfig(dg.Config):
    sources: list[str] = Field(
        default=[],
        description="Sources to add. A relative path starts from the project directory. Empty: all registered ones.",
    )
    date_order: str | None = Field(default=None, description="dmy or mdy, for CSV files with ambiguous dates.")
    file_repo: str | None = Field(default=None, description="OWNER/REPO, for GitHub exports that do not name one.")
    hold_reason: HoldReason | None = Field(default=None, description="Keeps the sensor from buying the synced work.")

    def build_specs(self, project_directory: Path) -> list[SourceSpec]:
        names = [str(path) if name and (path := project_directory / name).exists() else name for name in self.sources]
        return [SourceSpec(name, self.date_order, self.file_repo) for name in names]


class ModelConfig(dg.Config):
    model: str | None = Field(default=None, description="An LLM, or `local`. Unset: the configured one.")


class LlmConfig(ModelConfig):
    max_tokens: int | None = Field(default=None, ge=0, description="The token budget of the whole run or backfill.")
    concurrency: int | None = Field(default=None, ge=1, description="LLM requests in flight, over all workers.")
    run_id: str | None = Field(default=None, description="Runs with one id share a budget and their forced answers.")


class InvestmentConfig(LlmConfig):
    force: bool = Field(default=False, description="Request answers that are already stored. This pays again.")
    from_date: str | None = Field(default=None, description="Only units active on or after this day (YYYY-MM-DD).")
    to_date: str | None = Field(default=None, description="Only units active on or before this day.")
    repos: list[str] = Field(default=[], description="Only units active in these repositories, named as for --repo.")

    def build_window(self, warehouse: Warehouse) -> Window:
        known_repos = list_repos(warehouse) if self.repos else set()
        return self.parse_dates(tuple(sorted({resolve_repo(name, known_repos) for name in self.repos})))

    def parse_dates(self, repos: tuple[str, ...] = ()) -> Window:
        return Window(_parse_day("from_date", self.from_date), _parse_day("to_date", self.to_date), repos)


class GraphConfig(InvestmentConfig):
    show_answers: bool = Field(default=True, description="Switch the views to this model's answers and taxonomy.")


def validate_backfill_config(run_config: Mapping[str, Any]) -> None:
    """Raise `InputError` for what Dagster's schema admits, but every run would reject without reading a store."""
    values = ((run_config.get("ops") or {}).get("work_unit_investments") or {}).get("config") or {}
    try:
        InvestmentConfig(**values).parse_dates()
    except ValidationError as error:
        problems = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise InputError(f"Invalid config: {problems}.") from None


def _parse_day(name: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise InputError(f"{name} must look like 2026-03-31, but is {quote_value(text)}.") from None
