"""Postgres's replica of the LLM's answers. Unlike the cache, it is never pruned."""

from collections.abc import Collection, Sequence

import msgspec

from materialize_pipeline.domain.answers import StoredAnswer
from materialize_pipeline.postgres.connection import Connection


def upsert_answers(connection: Connection, answers: Sequence[StoredAnswer]) -> None:
    """Store each answer, unless one with a higher sequence exists for its input hash and model version."""
    if answers:
        document = msgspec.json.encode(answers).decode()
        connection.execute(t"""
            INSERT INTO materialize.answers (input_hash, model_version, sequence, answer)
            SELECT answer ->> 'input_hash', answer ->> 'model_version', (answer ->> 'sequence')::bigint, answer
            FROM json_array_elements({document}::json) AS answer ORDER BY 1, 2
            ON CONFLICT (input_hash, model_version) DO UPDATE SET sequence = excluded.sequence, answer = excluded.answer
            WHERE excluded.sequence > answers.sequence""")


def count_answers_by_sequence(connection: Connection) -> dict[int, int]:
    return dict(connection.execute("SELECT sequence, count(*) FROM materialize.answers GROUP BY sequence").fetchall())


def list_answers(connection: Connection, sequences: Collection[int]) -> list[StoredAnswer]:
    cursor = connection.execute(t"SELECT answer::text FROM materialize.answers WHERE sequence = ANY({list(sequences)})")
    decode = msgspec.json.Decoder(StoredAnswer).decode
    return [decode(document) for (document,) in cursor]
