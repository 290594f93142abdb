"""The output of `explain`."""

from materialize_pipeline.analytics.explanation import MemberExplanation, NoUnitExplanation, UnitExplanation
from materialize_pipeline.domain.abbreviations import shorten_item_id
from materialize_pipeline.domain.decisions import parse_override_item
from materialize_pipeline.domain.model_versions import is_local_version
from materialize_pipeline.domain.units import Role
from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION, HOURS_PER_DAY
from materialize_pipeline.report.formatting import LOCAL_CATEGORIZER_LABEL, render_sections, sort_by_share
from materialize_pipeline.report.tables import render_table
from materialize_pipeline.text import sanitize_line
from materialize_pipeline.warehouse.unit_details import EffortRow, InvestmentRow

_NO_MIX_MESSAGES = {
    "unclear": "None: the evidence does not say what kind of work this was.",
    "pending": "None yet: the next `run` categorizes it.",
    "failed": "None: categorization failed, and the next `run` retries it.",
}
_ROLE_DESCRIPTIONS: dict[Role, str] = {
    "author": "from the size of the change, with diminishing returns",
    "co_author": "a share of the commits that name them",
    "reviewer": "a fraction of the work reviewed",
    "worklog": f"logged time, at {HOURS_PER_DAY} hours a day",
}


def render_explanation(explanation: UnitExplanation | NoUnitExplanation) -> str:
    if isinstance(explanation, NoUnitExplanation):
        return sanitize_line(explanation.reason)
    unit = explanation.unit
    quotes = [f'"{sanitize_line(quote.quote)}"  ({shorten_item_id(quote.item_id)})' for quote in explanation.quotes]
    return render_sections(
        [
            (f"{shorten_item_id(unit.work_unit_id)}  {sanitize_line(unit.title)}", _render_properties(unit)),
            ("Mix", _render_mix(unit)),
            ("Quotes", quotes),
            ("Members", _render_members(explanation.members)),
            ("Effort", _render_effort(explanation)),
        ]
    )


def _render_properties(unit: InvestmentRow) -> list[str]:
    properties = {
        "Status": unit.status,
        "Decided by": _describe_decision(unit),
        "Last failure": unit.reason if unit.status != "overridden" else "",
        "Evidence": f"quality {unit.evidence_quality:.2f} of 1",
        "Active": f"{unit.from_ts:%Y-%m-%d} to {unit.to_ts:%Y-%m-%d}" if unit.from_ts and unit.to_ts else "",
        "Epic": unit.epic,
        "Partition": unit.partition_key,
    }
    return render_table(None, [(name, value) for name, value in properties.items() if value]).splitlines()


def _describe_decision(unit: InvestmentRow) -> str:
    if unit.status == "overridden":
        item_id = parse_override_item(unit.reason)
        return f"an override of {shorten_item_id(item_id)}" if item_id else f"the {unit.reason}"
    if not unit.computed_at:
        return ""
    version = unit.model_version
    categorizer = f"{LOCAL_CATEGORIZER_LABEL}, {version}," if is_local_version(version) else version
    stale_note = ", from evidence that has changed since" if unit.status == "stale" else ""
    return f"{categorizer} on {unit.computed_at:%Y-%m-%d %H:%M} UTC{stale_note}"


def _render_mix(unit: InvestmentRow) -> list[str]:
    rows = [(f"{share:.0%}", name) for name, share in sort_by_share(unit.subcategory_distribution)]
    return render_table(None, rows, right_aligned=[0]).splitlines() or [_NO_MIX_MESSAGES[unit.status]]


def _render_members(members: list[MemberExplanation]) -> list[str]:
    lines = []
    for member in members:
        title = sanitize_line(member.title) or "(no title synced)"
        url = member.url if member.kind != "commit" or len(members) == 1 else ""
        lines.append(f"{member.kind:8}{shorten_item_id(member.item_id)}  {title}")
        lines += [f"{'':10}{note}" for note in (*member.links, url) if note]
    return lines + (["Nothing links it to another item."] if len(members) == 1 else [])


def _render_effort(explanation: UnitExplanation) -> list[str]:
    unit, effort = explanation.unit, explanation.effort
    if not effort:
        return ["None: it has no commit, merged pull request, review or worklog."]
    worklog_authors = {row.author for row in effort if row.role == "worklog"}
    rows = [
        (
            str(row.day),
            _format_role(row.role),
            _format_days(row.effort_days),
            _format_days(row.active_days) if row.role == "author" else "",
            f"{row.effort_lines:,}" if row.role == "author" else "",
            ", ".join(filter(None, (row.repo, row.author))) + _describe_zero_effort(row, worklog_authors),
        )
        for row in effort
    ]
    rows.append(
        ("In all", "", _format_days(unit.effort_days), _format_days(unit.active_days), f"{unit.effort_lines:,}", "")
    )
    headers = ("Day", "Role", "Effort days", "Active days", "Lines", "By")
    role_rows = [
        (_format_role(role), f"{_format_days(days)} days", _ROLE_DESCRIPTIONS[role])
        for role, days in explanation.effort_by_role.items()
        if days and explanation.effort_model.version == EFFORT_MODEL_VERSION
    ]
    return [
        *render_table(headers, rows, right_aligned=[2, 3, 4]).splitlines(),
        *(["", *render_table(None, role_rows, right_aligned=[1]).splitlines()] if role_rows else []),
        explanation.effort_model.description,
    ]


def _format_role(role: Role) -> str:
    return role.replace("_", "-")


def _format_days(days: float) -> str:
    return "<0.01" if 0 < days < 0.005 else f"{days:,.2f}"


def _describe_zero_effort(row: EffortRow, worklog_authors: set[str]) -> str:
    if row.is_bot:
        return " (a bot earns no days)"
    return " (replaced by their worklog)" if row.role != "worklog" and row.author in worklog_authors else ""
