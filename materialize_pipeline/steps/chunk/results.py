"""The result of each partition of a chunk."""

from typing import Literal, get_args

from msgspec import Struct

from materialize_pipeline.domain.items import Mix

type PartitionStatus = Literal["categorized", "reused", "failed", "deferred", "skipped"]
"""`deferred`: the window or the budget left it for a later run. `skipped`: superseded, or needs no categorizer."""

PARTITION_STATUSES: tuple[PartitionStatus, ...] = get_args(PartitionStatus.__value__)


class PartitionResult(Struct, frozen=True, gc=False):
    key: str
    status: PartitionStatus
    title: str = ""
    mix: Mix = {}
    reason: str = ""
    """Why it failed or was deferred. Empty if the budget deferred it."""
    model_version: str = ""
    """The model version of its answer, which need not be the run's: a local run reuses an LLM's answers."""
