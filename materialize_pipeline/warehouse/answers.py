"""Stored answers and failures, and the units that still need an answer."""

from collections.abc import Collection
from datetime import datetime

from clickhouse_connect.driver.binding import format_query_value
from msgspec import Struct

from materialize_pipeline.domain.answers import StoredAnswer
from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.window import Window
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.conditions import build_unit_window_condition
from materialize_pipeline.warehouse.state import SelectedCategorizer, get_next_version
from materialize_pipeline.warehouse.views import build_best_answers_query

NEEDS_CATEGORIZER = "(decided_by = '' AND evidence_quality > 0)"
"""The condition that a row of `units` has evidence, and no override or rule."""


IS_UNRESOLVED_FAILURE = """(input_hash, model_version, sequence) IN (
    SELECT input_hash, model_version, failure.sequence FROM failures AS failure LEFT JOIN (
        SELECT input_hash, model_version, max(sequence) AS answer_sequence FROM answers
        WHERE input_hash IN (SELECT input_hash FROM failures) GROUP BY input_hash, model_version
    ) AS answered USING (input_hash, model_version) WHERE failure.sequence > answer_sequence)"""
"""The condition that the model version of a row of `failures` has not answered since."""


class FailureRow(Struct, gc=False):
    input_hash: str
    model_version: str
    reason: str
    run_id: str
    failed_at: datetime
    sequence: int


class AnswerFilter(Struct, frozen=True):
    """The stored answers that a run reuses. A local run also reuses any LLM's answer under the same taxonomy."""

    model_version: str
    is_llm: bool
    taxonomy: str
    """The taxonomy's digest."""
    forced_run_id: str = ""
    """Under `force`, the only run whose answers for `model_version` are reused."""


class BestAnswer(Struct, frozen=True, gc=False):
    input_hash: str
    model_version: str
    mix: Mix


class PendingUnit(Struct, frozen=True, gc=False):
    work_unit_id: str
    partition_key: str
    priority: float


class UnitCounts(Struct, frozen=True):
    """All units after a run. `categorized`, `reused`, `overridden`, `pending` and `failed` add up to `units`."""

    units: int
    categorized: int
    reused: int
    overridden: int
    pending: int
    failed: int
    selected: int
    unfinished: int
    """Selected units that are pending or failed."""


def get_next_sequence(warehouse: Warehouse) -> int:
    """Return a value above the sequence of every stored answer, failure and selection."""
    query = "SELECT greatest((SELECT max(sequence) FROM answers), (SELECT max(sequence) FROM failures))"
    with warehouse.hold_lease():
        selected_at = SelectedCategorizer.read(warehouse).selected_at
        return get_next_version(max([warehouse.fetch_scalar(int, query), *selected_at.values()]))


def count_llm_answers_by_sequence(warehouse: Warehouse) -> dict[int, int]:
    query = "SELECT sequence, count() FROM answers FINAL WHERE is_llm GROUP BY sequence"
    return dict(warehouse.rows(tuple[int, int], query))


def list_llm_answers(warehouse: Warehouse, sequences: Collection[int]) -> list[StoredAnswer]:
    return warehouse.rows(StoredAnswer, f"SELECT * FROM answers FINAL WHERE is_llm AND sequence IN {sorted(sequences)}")


def list_llm_answers_by_hash(warehouse: Warehouse, input_hashes: Collection[str]) -> list[StoredAnswer]:
    query = "SELECT * FROM answers FINAL WHERE is_llm AND input_hash IN %(hashes)s ORDER BY sequence, input_hash"
    return warehouse.rows(StoredAnswer, query, hashes=list(input_hashes))


def find_hashes_with_mix(warehouse: Warehouse, taxonomy: str, input_hashes: Collection[str]) -> set[str]:
    """Return those `input_hashes` whose best answer under `taxonomy`, from any categorizer, has a mix."""
    condition = f"input_hash IN {format_query_value(list(input_hashes))} AND taxonomy = {format_query_value(taxonomy)}"
    query = f"SELECT input_hash FROM ({build_best_answers_query(condition)}) WHERE notEmpty(mix)"
    return set(warehouse.fetch_column(str, query))


def insert_results(warehouse: Warehouse, answers: list[StoredAnswer], failures: list[FailureRow]) -> None:
    warehouse.insert("answers", answers)
    warehouse.insert("failures", failures)


def list_pending_units(warehouse: Warehouse, answer_filter: AnswerFilter, window: Window) -> list[PendingUnit]:
    query = f"""SELECT work_unit_id, partition_key, priority FROM units FINAL
        WHERE {_build_pending_condition(answer_filter)} AND {build_unit_window_condition(window)} ORDER BY revision"""
    return warehouse.rows(PendingUnit, query)


def read_best_answers(
    warehouse: Warehouse, answer_filter: AnswerFilter, input_hashes: Collection[str]
) -> dict[str, BestAnswer]:
    """Return the best answer that `answer_filter` accepts, by input hash."""
    condition = f"input_hash IN {format_query_value(list(input_hashes))} AND {_build_answer_condition(answer_filter)}"
    query = f"SELECT input_hash, model_version, mix FROM ({build_best_answers_query(condition)})"
    return {answer.input_hash: answer for answer in warehouse.rows(BestAnswer, query)}


def count_units(warehouse: Warehouse, answer_filter: AnswerFilter, window: Window, run_id: str) -> UnitCounts:
    in_run = f"run_id = {format_query_value(run_id)}"
    query = f"""
        SELECT count() AS units,
            countIf(is_new AND NOT needs_answer) AS categorized,
            countIf(decided_by != '') AS overridden,
            countIf(needs_answer AND has_failed) AS failed,
            countIf(needs_answer) - failed AS pending,
            units - categorized - overridden - failed - pending AS reused,
            countIf(is_selected) AS selected,
            countIf(is_selected AND needs_answer) AS unfinished
        FROM (
            SELECT decided_by, {_build_pending_condition(answer_filter)} AS needs_answer,
                {build_unit_window_condition(window)} AS is_selected,
                {NEEDS_CATEGORIZER} AND input_hash IN (SELECT input_hash FROM answers WHERE {in_run}) AS is_new,
                input_hash IN (SELECT input_hash FROM failures WHERE {in_run}) AS has_failed
            FROM units FINAL
        )"""
    return warehouse.rows(UnitCounts, query)[0]


def count_units_by_status(warehouse: Warehouse) -> list[tuple[str, str, int]]:
    """Return each status and model version of `work_unit_investments`, with its unit count."""
    query = "SELECT status, model_version, count() FROM work_unit_investments GROUP BY ALL ORDER BY ALL"
    return warehouse.rows(tuple[str, str, int], query)


def count_failures_by_reason(warehouse: Warehouse, max_reasons: int) -> dict[str, int]:
    """Count the units whose evidence failed with a model version that has not answered it since."""
    query = f"""SELECT reason, count() FROM units FINAL JOIN (
            SELECT input_hash, argMax(reason, sequence) AS reason FROM failures
            WHERE {IS_UNRESOLVED_FAILURE} GROUP BY input_hash
        ) AS failed USING input_hash GROUP BY reason ORDER BY count() DESC, reason LIMIT {max_reasons:d}"""
    return dict(warehouse.rows(tuple[str, int], query))


def _build_answer_condition(answer_filter: AnswerFilter) -> str:
    condition = f"model_version = {format_query_value(answer_filter.model_version)}"
    if answer_filter.forced_run_id:
        condition += f" AND run_id = {format_query_value(answer_filter.forced_run_id)}"
    if answer_filter.is_llm:
        return f"({condition})"
    return f"(({condition}) OR (is_llm AND taxonomy = {format_query_value(answer_filter.taxonomy)}))"


def _build_pending_condition(answer_filter: AnswerFilter) -> str:
    answered_hashes = f"SELECT input_hash FROM answers WHERE {_build_answer_condition(answer_filter)}"
    return f"({NEEDS_CATEGORIZER} AND input_hash NOT IN ({answered_hashes}))"
