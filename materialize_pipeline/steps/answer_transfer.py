"""Keeps the LLM's answers of units whose evidence changed only because the redactor now removes more."""

from collections.abc import Mapping
from itertools import batched
from zlib import crc32

from msgspec.structs import replace

from materialize_pipeline.categorize.evidence_comparison import match_redacted_lines
from materialize_pipeline.categorize.redaction import REDACTED
from materialize_pipeline.domain.answers import Evidence, StoredAnswer
from materialize_pipeline.domain.partition_keys import parse_revision
from materialize_pipeline.postgres.answers import upsert_answers
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import insert_results, list_llm_answers_by_hash
from materialize_pipeline.warehouse.units import UnitHead, UnitRow, read_unit_evidence

UNITS_PER_BATCH = 1000


class AnswerTransfer:
    """Call `add_unit` for each rebuilt unit, and `copy_answers` before the new rows replace the stored ones."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._new_evidence_by_revision: dict[int, Evidence] = {}

    def add_unit(self, row: UnitRow, previous: UnitHead | None) -> None:
        has_outdated_answer = previous and previous.answered_hash == previous.input_hash != row.input_hash
        if previous and has_outdated_answer and any(REDACTED in line.text for line in row.evidence):
            self._new_evidence_by_revision[previous.revision] = Evidence(tuple(row.evidence), row.input_hash)

    def copy_answers(self) -> None:
        for revisions in batched(self._new_evidence_by_revision, UNITS_PER_BATCH, strict=False):
            if answers := self._build_copies(revisions):
                insert_results(self._stores.warehouse, answers, [])
                with self._stores.connect() as connection:
                    upsert_answers(connection, answers)

    def _build_copies(self, revisions: tuple[int, ...]) -> list[StoredAnswer]:
        """Copy only where the model version has no answer for the new evidence."""
        targets: dict[str, tuple[str, dict[str, str]]] = {}
        for unit in read_unit_evidence(self._stores.warehouse, revisions):
            evidence = self._new_evidence_by_revision[parse_revision(unit.partition_key)]
            if new_texts := match_redacted_lines(unit.lines, evidence.lines):
                targets[unit.input_hash] = evidence.input_hash, new_texts
        if not targets:
            return []
        new_hashes = {input_hash for input_hash, _ in targets.values()}
        answers = list_llm_answers_by_hash(self._stores.warehouse, targets.keys() | new_hashes)
        stored_keys = {(answer.input_hash, answer.model_version) for answer in answers}
        copies = [
            _copy_answer(answer, *targets[answer.input_hash]) for answer in answers if answer.input_hash in targets
        ]
        copies_by_key = {(answer.input_hash, answer.model_version): answer for answer in copies}
        return [answer for key, answer in copies_by_key.items() if key not in stored_keys]


def _copy_answer(answer: StoredAnswer, input_hash: str, new_texts: Mapping[str, str]) -> StoredAnswer:
    checksums = {crc32(old_text.encode()): crc32(new_text.encode()) for old_text, new_text in new_texts.items()}
    quote_checksums = list(dict.fromkeys(checksums.get(checksum, checksum) for checksum in answer.quote_checksums))
    return replace(answer, input_hash=input_hash, quote_checksums=quote_checksums)
