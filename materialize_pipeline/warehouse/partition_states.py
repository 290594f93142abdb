"""What the stores hold for each partition: its mix as the views show it, and its failure."""

from msgspec import Struct

from materialize_pipeline.domain.items import Mix
from materialize_pipeline.warehouse.client import Warehouse


class PartitionState(Struct, frozen=True, gc=False):
    partition_key: str
    title: str
    is_complete: bool
    """The unit has an answer for its current evidence, or needs none."""
    mix: Mix
    model_version: str
    failure_reason: str
    """Set if the last attempt on its evidence failed, even if an earlier answer stands."""
    failed_model_version: str


def list_partition_states(warehouse: Warehouse, after_revision: int = 0) -> list[PartitionState]:
    query = """
        SELECT partition_key, title, toBool(status IN ('ok', 'unclear', 'overridden')) AS is_complete,
            subcategory_distribution AS mix, model_version,
            if(status = 'overridden', '', last_reason) AS failure_reason, failed_model_version
        FROM work_unit_investments LEFT ANY JOIN (
            SELECT input_hash, argMax(reason, sequence) AS last_reason,
                CAST(argMax(model_version, sequence) AS String) AS failed_model_version
            FROM failures LEFT ANY JOIN (
                SELECT input_hash, max(sequence) AS answer_sequence FROM answers
                WHERE input_hash IN (SELECT input_hash FROM failures) GROUP BY input_hash
            ) AS answered USING input_hash
            WHERE sequence > answer_sequence GROUP BY input_hash
        ) AS failed USING input_hash
        WHERE toUInt64(splitByChar('~', partition_key)[-1]) > %(after)s"""
    return warehouse.rows(PartitionState, query, after=after_revision)
