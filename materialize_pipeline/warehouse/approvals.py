"""Which answers the sensor may request. The default is none, so lost or missing rows can only prevent spending.

A sync lists the items that it changed in `item_changes`. The next build of the graph turns them into `approvals` of the
evidence that they changed. A later row with a hold reason revokes an approval, and any answer consumes it.
"""

import time
from collections.abc import Collection, Iterable

from msgspec import Struct

from materialize_pipeline.domain.holds import HoldReason
from materialize_pipeline.warehouse.answers import NEEDS_CATEGORIZER
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.units import get_high_water_marks

_IS_UNANSWERED = f"({NEEDS_CATEGORIZER} AND input_hash NOT IN (SELECT input_hash FROM answers))"

# "" sorts first, so any hold among a unit's changes wins over an approval.
_MERGED_CHANGE = "max(change.hold_reason) AS reason, max(change.synced_at) AS last_synced_at"


class _ItemChange(Struct, gc=False):
    item_id: str
    hold_reason: str
    revision: int
    synced_at: int


def insert_item_changes(warehouse: Warehouse, item_ids: Collection[str], hold_reason: HoldReason | None) -> None:
    if item_ids:
        revision, synced_at = get_high_water_marks(warehouse).revision, time.time_ns() // 1_000_000
        rows = (_ItemChange(item_id, hold_reason or "", revision, synced_at) for item_id in item_ids)
        warehouse.insert("item_changes", rows)


def expand_item_changes(warehouse: Warehouse) -> None:
    """Add the other items whose evidence a change can affect. Call it before the stored units are replaced.

    They are the members of its current unit, which can split or shrink, and its children, which quote its title.
    """
    warehouse.execute(
        f"""INSERT INTO item_changes
        SELECT arrayJoin(member_ids), reason, first_revision, last_synced_at FROM (
            SELECT any(member_ids) AS member_ids, min(change.revision) AS first_revision, {_MERGED_CHANGE}
            FROM (SELECT work_unit_id, members.item_id AS member_ids, arrayJoin(member_ids) AS item_id FROM units FINAL)
                AS member
            JOIN item_changes AS change USING item_id GROUP BY work_unit_id)
        UNION ALL
        SELECT child.item_id, change.hold_reason, change.revision, change.synced_at
        FROM (SELECT item_id, parent FROM items FINAL WHERE parent != '') AS child
        JOIN item_changes AS change ON change.item_id = child.parent""",
        written_table="item_changes",
    )


def consume_item_changes(warehouse: Warehouse) -> None:
    """Approve or hold each unit that has a changed item, and has had new evidence since that change."""
    warehouse.execute(
        f"""INSERT INTO approvals SELECT input_hash, {_MERGED_CHANGE} FROM (
            SELECT input_hash, revision, arrayJoin(members.item_id) AS item_id FROM units FINAL
            WHERE revision > (SELECT min(revision) FROM item_changes) AND {_IS_UNANSWERED}
        ) AS member JOIN item_changes AS change USING item_id
        WHERE member.revision > change.revision GROUP BY input_hash""",
        written_table="approvals",
    )
    warehouse.execute("TRUNCATE TABLE item_changes", written_table="item_changes")


def has_item_changes(warehouse: Warehouse) -> bool:
    return bool(warehouse.fetch_scalar(int, "SELECT count() FROM item_changes"))


def hold_units(warehouse: Warehouse, reason: HoldReason, revisions: Iterable[int] | None = None) -> None:
    """Hold the unanswered units among `revisions`, or among all units if it is None."""
    condition = "1" if revisions is None else f"revision IN {sorted(revisions)}"
    _insert_holds(warehouse, reason, condition)


def revoke_approvals(
    warehouse: Warehouse, reason: HoldReason, synced_before: float, revisions: tuple[int, int] | None = None
) -> None:
    """Hold the approved work whose sync preceded `synced_before`, in epoch seconds. It is idempotent.

    `revisions` is the inclusive range of a chunk. None selects all units, and the changes that the graph lacks.
    """
    was_approved = f"hold_reason = '' AND synced_at <= {int(synced_before * 1000)}"
    if revisions is None:
        warehouse.execute(
            f"INSERT INTO item_changes SELECT item_id, '{reason}', revision, synced_at "
            f"FROM item_changes WHERE {was_approved}",
            written_table="item_changes",
        )
    in_range = "1" if revisions is None else f"revision BETWEEN {revisions[0]:d} AND {revisions[1]:d}"
    approved_hashes = f"SELECT input_hash FROM approvals FINAL WHERE {was_approved}"
    _insert_holds(warehouse, reason, f"{in_range} AND input_hash IN ({approved_hashes})")


def read_holds(warehouse: Warehouse, model_version: str) -> dict[str, HoldReason | None]:
    """Return, by key, the hold reason of each unit that lacks an answer of `model_version`. None means approved."""
    query = f"""
        SELECT partition_key, multiIf(
            input_hash IN (SELECT input_hash FROM approvals FINAL WHERE hold_reason = '') AND {_IS_UNANSWERED}, NULL,
            input_hash IN (SELECT input_hash FROM failures WHERE model_version = %(version)s), '{HoldReason.FAILED}',
            NOT {_IS_UNANSWERED}, '{HoldReason.CATEGORIZER}',
            approval.hold_reason != '', CAST(approval.hold_reason AS String),
            '{HoldReason.SETTINGS}')
        FROM units FINAL LEFT ANY JOIN (SELECT * FROM approvals FINAL) AS approval USING input_hash
        WHERE {NEEDS_CATEGORIZER}
            AND input_hash NOT IN (SELECT input_hash FROM answers WHERE model_version = %(version)s)"""
    return dict(warehouse.rows(tuple[str, HoldReason | None], query, version=model_version))


def list_keys_of_sources(warehouse: Warehouse, sources: Collection[str]) -> list[str]:
    """Return the keys of the units whose evidence can have text that only `sources` supply.

    That is the text of a member or of its parent, unless another source has an identical record of the item.
    """
    query = """
        WITH exclusive_items AS (
            SELECT item_id FROM items FINAL WHERE NOT hasAll(
                arrayFilter((_, source) -> NOT has(%(names)s, source), source_digests, sources), source_digests))
        SELECT partition_key FROM units FINAL WHERE arrayExists(member_id -> member_id IN (
            SELECT item_id FROM items FINAL WHERE item_id IN exclusive_items OR parent IN exclusive_items
        ), members.item_id)"""
    return warehouse.fetch_column(str, query, names=list(sources)) if sources else []


def _insert_holds(warehouse: Warehouse, reason: HoldReason, condition: str) -> None:
    warehouse.execute(
        f"INSERT INTO approvals SELECT input_hash, '{reason}', 0 FROM units FINAL "
        f"WHERE {_IS_UNANSWERED} AND {condition}",
        written_table="approvals",
    )
