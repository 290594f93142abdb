"""What the stored data shows of the settings that it was built under."""

from materialize_pipeline.domain.decisions import OVERRIDE_PREFIX
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.state import SelectedCategorizer


def shows_custom_settings(warehouse: Warehouse, taxonomy: str, *, has_rules: bool) -> bool:
    """Return whether the views use another digest than `taxonomy`, or, unless `has_rules`, a rule decided a unit."""
    if SelectedCategorizer.read(warehouse).taxonomy not in ("", taxonomy):
        return True
    query = "SELECT count() FROM units FINAL WHERE decided_by != '' AND NOT startsWith(decided_by, %(prefix)s)"
    return not has_rules and bool(warehouse.fetch_scalar(int, query, prefix=OVERRIDE_PREFIX))
