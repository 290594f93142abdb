"""The label that accompanies effort in every output. Field names are JSON keys."""

from msgspec import Struct

from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline.text import format_count
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.state import EffortState


class EffortLabel(Struct, frozen=True, kw_only=True):
    """The model that computed the stored `effort_days`."""

    version: str
    is_estimate: bool = True
    is_calibrated: bool
    description: str


def read_effort_label(warehouse: Warehouse) -> EffortLabel:
    state = EffortState.read(warehouse)
    if state.is_calibrated:
        hours = format_count(state.calibration_hours, "hour")
        level = f"calibrated to {hours} logged on {format_count(state.calibration_unit_count, 'unit')}"
    else:
        level = "not calibrated: rely on shares, not totals"
    description = f"Effort days are an estimate (model {state.model_version}). Their level is {level}."
    if state.model_version != EFFORT_MODEL_VERSION:
        description += f" The next `run` recomputes them with model {EFFORT_MODEL_VERSION}."
    return EffortLabel(version=state.model_version, is_calibrated=state.is_calibrated, description=description)
