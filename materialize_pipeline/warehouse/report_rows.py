"""One row for each unit of the HTML report. ClickHouse encodes the figures, which Python passes on unparsed."""

from collections.abc import Sequence

import msgspec
from clickhouse_connect.driver.binding import format_query_value
from msgspec import Raw, Struct

from materialize_pipeline.warehouse.activity import (
    ActivityFilter,
    TeamFilter,
    build_activity_source,
    build_team_condition,
)
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.unit_details import MAX_FETCHED_TITLE_LENGTH


class UnitName(Struct, frozen=True, array_like=True, gc=False):
    work_unit_id: str
    title: str
    reason: str


class ReportRow(Struct, frozen=True, array_like=True, gc=False):
    revision: int
    item_count: int
    group_hash: int
    """A hash of the unit's quarter, repository and dominant category."""
    days: float
    active_days: float
    lines: int
    name: UnitName
    """Not redacted."""
    figures: Raw
    """The input of `parseUnit` in report/assets/data.js. It contains no author."""


def list_report_rows(
    warehouse: Warehouse,
    activity: ActivityFilter,
    *,
    categories: Sequence[str],
    repos: Sequence[str],
    teams: Sequence[TeamFilter],
) -> list[ReportRow]:
    """Return the units that have `activity`. Rows refer to `categories`, `repos` and `teams` by index."""
    team_flags = ", ".join(f"toUInt8({build_team_condition(team)})" for team in teams)
    query = f"""
        SELECT active.revision, item_count,
            cityHash64(quarter, main_repo, arraySort((name, share) -> -share, names, shares)[1]),
            unit_days, unit_active_days, unit_lines,
            (work_unit_id, leftUTF8(title, {MAX_FETCHED_TITLE_LENGTH}), reason),
            (status, model_version, has_issue, evidence_quality,
                if(epic = '' AND work_unit_id IN (SELECT epic FROM units FINAL), work_unit_id, epic),
                arrayMap(name -> {_build_index_lookup("name", categories)}, mapKeys(subcategory_distribution) AS names),
                mapValues(subcategory_distribution) AS shares, facts)
        FROM work_unit_investments
        JOIN (
            SELECT revision, any(work_unit_id) AS unit_id,
                sum(fact_days) AS unit_days, sum(fact_active_days) AS unit_active_days, sum(fact_lines) AS unit_lines,
                ifNull(toRelativeQuarterNum(max(day)), 0) AS quarter, min(repo) AS main_repo,
                groupArray((
                    toInt32(day), {_build_index_lookup("repo", repos)}, team_indexes,
                    toUInt8(is_bot), fact_days, fact_active_days, fact_lines
                )) AS facts
            FROM (
                SELECT revision, work_unit_id, day, repo, is_bot,
                    arrayFilter((team, is_in) -> is_in, range({len(teams)}), CAST([{team_flags}] AS Array(UInt8)))
                        AS team_indexes,
                    sum(days) AS fact_days, sum(active_days) AS fact_active_days, sum(lines) AS fact_lines
                FROM {build_activity_source(activity)} GROUP BY revision, work_unit_id, day, repo, is_bot, team_indexes
            ) GROUP BY revision
        ) AS active ON active.unit_id = work_unit_id
        JOIN (
            SELECT revision, length(members.kind) AS item_count, has(members.kind, 'issue') AS has_issue
            FROM units FINAL
        ) AS sizes ON sizes.revision = active.revision"""
    return msgspec.json.Decoder(ReportRow).decode_lines(warehouse.fetch_bytes(query, "JSONCompactEachRow"))


def _build_index_lookup(column: str, values: Sequence[str]) -> str:
    """Return SQL for the zero-based index of `column` in `values`, or -1."""
    return f"transform({column}, {format_query_value([*values] or [''])}, range({len(values) or 1}), toInt32(-1))"
