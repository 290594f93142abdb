"""The output of `override`."""

from materialize_pipeline.domain.abbreviations import shorten_item_id
from materialize_pipeline.domain.decisions import parse_override_item
from materialize_pipeline.report.formatting import sort_by_share
from materialize_pipeline.text import sanitize_line
from materialize_pipeline.warehouse.unit_details import InvestmentRow


def render_override_result(message: str, unit: InvestmentRow | None) -> str:
    """Return `message`, followed by the resulting status and mix of `unit`."""
    if not unit:
        return message
    is_decided_by_rule = unit.status == "overridden" and not parse_override_item(unit.reason)
    status = f"decided by the {unit.reason}" if is_decided_by_rule else unit.status
    mix = ", ".join(f"{name} {share:.0%}" for name, share in sort_by_share(unit.subcategory_distribution))
    return sanitize_line(f"{message} {shorten_item_id(unit.work_unit_id)} is {status}: {mix or 'no mix'}.")
