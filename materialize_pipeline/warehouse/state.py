"""Small JSON documents that record each step's progress. Each is written after the rows that it describes."""

import time
from typing import ClassVar, Self

import msgspec
from msgspec import Struct

from materialize_pipeline.warehouse.client import Warehouse


class _StateRow(Struct):
    key: str
    value: str


class State(Struct, frozen=True):
    key: ClassVar[str]

    @classmethod
    def read(cls, warehouse: Warehouse) -> Self:
        value = warehouse.fetch_scalar(str, "SELECT any(value) FROM state FINAL WHERE key = %(key)s", key=cls.key)
        return msgspec.json.decode(value or "{}", type=cls)

    def write(self, warehouse: Warehouse) -> None:
        warehouse.insert("state", [_StateRow(self.key, msgspec.json.encode(self).decode())])


class NodeMarker(State, frozen=True):
    key = "outlines"
    config_digest: str = msgspec.field(default="", name="rules")
    """The digest of the configuration that the stored nodes were built with."""


class GraphMarker(State, frozen=True):
    key = "graph"
    inputs: str = ""
    """The digest of the stored graph's inputs. Empty while the graph is being replaced."""
    units_version: int = 0
    commits: int = 0
    person_days: int = 0
    lines: int = 0
    effort_days: float | None = None
    """None in a graph of release 0.1.0, whose effort was `person_days`."""


class EffortState(State, frozen=True):
    """How the stored `effort_days` were computed. The defaults describe a graph of release 0.1.0."""

    key = "effort"
    model_version: str = "active-days"
    is_calibrated: bool = False
    scale: float = 1.0
    calibration_unit_count: int = 0
    calibration_hours: float = 0.0


class PeopleState(State, frozen=True):
    key = "people"
    names: dict[str, str] = {}
    """Maps each lower-case name, address and login to the `author` in `work_unit_effort`."""


class AdaptationState(State, frozen=True):
    """The local categorizer's adaptation to this organization."""

    key = "adaptation"
    graph_inputs: str = ""
    examples_digest: str = msgspec.field(default="", name="lessons")
    text: str = ""
    """The encoded weights."""


class SelectedCategorizer(State, frozen=True):
    """Determines which of a unit's answers the views show."""

    key = "categorizer"
    taxonomy: str = ""
    selected_at: dict[str, int] = msgspec.field(default={}, name="since")
    """The sequence of the selection (see `StoredAnswer`), by model version: at most one LLM and one local version."""


class Registration(State, frozen=True):
    key = "registration"
    revision: int = 0
    """Every partition key up to this revision has been registered with Dagster once, and is never registered again."""


class MembershipMarker(State, frozen=True):
    """The completion marker: `work_unit_membership` shows `generation`."""

    key = "membership"
    generation: int = 0
    inputs: str = ""
    chunks_until: int = 0
    """The finish time, in epoch milliseconds, of the latest chunk that a generation has counted."""


def get_next_version(previous_version: int = 0) -> int:
    """Return the time in epoch milliseconds, or `previous_version + 1` if the clock is behind that."""
    return max(previous_version + 1, time.time_ns() // 1_000_000)
