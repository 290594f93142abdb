"""Token usage and reservations in Postgres, shared by all workers of a run, and by the unattended runs of a day."""

import secrets
from datetime import datetime
from string.templatelib import Template
from typing import NamedTuple, Self

import psycopg
from msgspec import Struct

from materialize_pipeline.domain.budget import UNATTENDED_RUN_PREFIX, BudgetBalance, Reservation, is_unattended
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.postgres.connection import AsyncConnection, Connection, connect
from materialize_pipeline.postgres.locks import (
    LockKind,
    build_held_keys_query,
    build_lock_call,
    build_transaction_lock_call,
)
from materialize_pipeline.settings import Settings

_LIVE_HOLDERS = build_held_keys_query(LockKind.HOLDER)
_TODAY = t"(now() AT TIME ZONE 'UTC')::date"


class UsageRow(Struct, frozen=True):
    run_id: str
    model: str
    requests: int
    input_tokens: int
    output_tokens: int
    updated_at: datetime


class ExhaustedLimits(NamedTuple):
    run: bool
    daily: bool


def read_exhausted_limits(connection: Connection, run_id: str, daily_max_tokens: int) -> ExhaustedLimits:
    """Return which limits have refused a request of the unattended run `run_id`, or of any such run today."""
    [(is_run_exhausted, is_day_exhausted)] = connection.execute(t"""
        SELECT bool_or(exhausted_run_id = {run_id}),
            bool_or(day = {_TODAY:q} AND greatest(tokens, exhausted_limit) >= {daily_max_tokens})
        FROM materialize.llm_daily_usage""")
    return ExhaustedLimits(bool(is_run_exhausted), bool(is_day_exhausted) or not daily_max_tokens)


def restore_daily_usage(connection: Connection, token_count: int) -> None:
    """Start today's total at `token_count`, unless it exists."""
    connection.execute(t"""
        INSERT INTO materialize.llm_daily_usage (day, tokens) VALUES ({_TODAY:q}, {token_count})
        ON CONFLICT DO NOTHING""")


def list_usage(postgres_url: str, run_id: str | None = None) -> list[UsageRow]:
    """Return the usage of each run and model, oldest first. It includes invalid answers and killed runs."""
    with connect(postgres_url) as connection:
        cursor = connection.execute(t"""
            SELECT run_id, model, requests, input_tokens, output_tokens, updated_at FROM materialize.llm_usage
            WHERE run_id = coalesce({run_id}, run_id) ORDER BY updated_at""")
        return [UsageRow(*row) for row in cursor]


def build_usage_statement(run_id: str, model: str | None, reservation_id: int | None, usage: TokenUsage) -> Template:
    """Atomically add `usage` to the totals of `run_id` and of the reservation's day, and delete the reservation."""
    delete = t"DELETE FROM materialize.llm_reservations WHERE id = {reservation_id}"
    if not usage.requests:
        return delete
    upsert = t"""
        INSERT INTO materialize.llm_usage AS total (run_id, model, requests, input_tokens, output_tokens)
        VALUES ({run_id}, {model}, {usage.requests}, {usage.input_tokens}, {usage.output_tokens})
        ON CONFLICT (run_id, model) DO UPDATE SET
            requests = total.requests + excluded.requests,
            input_tokens = total.input_tokens + excluded.input_tokens,
            output_tokens = total.output_tokens + excluded.output_tokens,
            updated_at = now()"""
    if reservation_id is None:
        return upsert
    return t"""
        WITH deleted AS ({delete:q} RETURNING day), daily AS (
            INSERT INTO materialize.llm_daily_usage AS total (day, tokens)
            SELECT day, {usage.input_tokens + usage.output_tokens} FROM deleted WHERE day IS NOT NULL
            ON CONFLICT (day) DO UPDATE SET tokens = total.tokens + excluded.tokens
        ) {upsert:q}"""


class PostgresBudgetStore:
    """One worker's `BudgetStore`. When its connection closes, its reservations count as abandoned.

    A provider batch outlives its worker, so its reservation counts in full until the batch is collected.
    """

    def __init__(self, connection: AsyncConnection, settings: Settings, run_id: str, holder: int) -> None:
        self._connection, self._settings, self._run_id, self._holder = connection, settings, run_id, holder
        self._daily_max_tokens = settings.dagster.daily_max_tokens if is_unattended(run_id) else None
        self._is_daily_limit_binding = False

    @classmethod
    async def create(cls, connection: AsyncConnection, settings: Settings, run_id: str) -> Self:
        # An asynchronous commit survives this process. The answers' synchronous commit follows and flushes it to disk.
        await connection.execute("SET synchronous_commit = off")
        holder = secrets.randbits(31)
        await connection.execute(t"SELECT {build_lock_call(LockKind.HOLDER, holder, shared=True):q}")
        return cls(connection, settings, run_id, holder)

    async def try_reserve(self, token_count: int, estimated_tokens: int) -> Reservation | BudgetBalance:
        run_id, day = self._run_id, _TODAY if is_unattended(self._run_id) else t"NULL::date"
        lock_name = UNATTENDED_RUN_PREFIX if is_unattended(run_id) else run_id
        # Two statements in one transaction and one round trip: the second takes its snapshot after the lock is granted.
        cursor = await psycopg.AsyncClientCursor(self._connection).execute(t"""
            SELECT {build_transaction_lock_call(LockKind.BUDGET, t"hashtext({lock_name})"):q};
            WITH reservations AS (
                SELECT run_id, day, is_in_flight, CASE
                    WHEN is_in_flight OR id IN (SELECT reservation FROM materialize.llm_batches) THEN most ELSE likely
                    END AS tokens
                FROM (SELECT *, holder IN ({_LIVE_HOLDERS:q}) AS is_in_flight FROM materialize.llm_reservations) AS r
                WHERE run_id = {run_id} OR day = {day:q}
            ), balance AS (
                SELECT coalesce(bool_or(is_in_flight), false) AS has_requests_in_flight,
                    {self._settings.max_tokens}
                    - coalesce(sum(tokens) FILTER (WHERE run_id = {run_id}), 0)
                    - (SELECT coalesce(sum(input_tokens + output_tokens), 0)
                        FROM materialize.llm_usage WHERE run_id = {run_id}) AS run_tokens,
                    {self._daily_max_tokens}::bigint
                    - coalesce(sum(tokens) FILTER (WHERE day = {day:q}), 0)
                    - coalesce((SELECT tokens FROM materialize.llm_daily_usage WHERE day = {day:q}), 0) AS daily_tokens
                FROM reservations
            ), inserted AS (
                INSERT INTO materialize.llm_reservations (run_id, holder, most, likely, day)
                SELECT {run_id}, {self._holder}, {token_count}, {estimated_tokens}, {day:q}
                FROM balance WHERE least(run_tokens, daily_tokens) >= {token_count}
                RETURNING id
            )
            SELECT id, least(run_tokens, daily_tokens), daily_tokens, has_requests_in_flight
            FROM balance LEFT JOIN inserted ON true""")
        cursor.nextset()
        [(reservation_id, available_tokens, daily_tokens, has_requests_in_flight)] = await cursor.fetchall()
        if reservation_id is None:
            self._is_daily_limit_binding = daily_tokens == available_tokens
            return BudgetBalance(int(available_tokens), has_requests_in_flight)
        return Reservation(reservation_id, token_count)

    async def record_exhaustion(self) -> None:
        if is_unattended(self._run_id):
            column = "exhausted_limit" if self._is_daily_limit_binding else "exhausted_run_id"
            value = self._daily_max_tokens if self._is_daily_limit_binding else self._run_id
            await self._connection.execute(t"""
                INSERT INTO materialize.llm_daily_usage (day, tokens, {column:i}) VALUES ({_TODAY:q}, 0, {value})
                ON CONFLICT (day) DO UPDATE SET {column:i} = excluded.{column:i}""")

    async def record_usage(self, usage: TokenUsage, reservation: Reservation | None) -> None:
        reservation_id = reservation.id if reservation else None
        await self._connection.execute(build_usage_statement(self._run_id, self._settings.model, reservation_id, usage))

    async def abandon_reservation(self, reservation: Reservation) -> None:
        await self._connection.execute(
            t"UPDATE materialize.llm_reservations SET holder = NULL WHERE id = {reservation.id}"
        )
