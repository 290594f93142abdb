"""Runs the SQL of docs/report.md, the reference for the figures of the report and the summary."""

import json
import re
from functools import cache
from pathlib import Path

from materialize_pipeline_tests.support.organization import Q2, TEAMS

MANUAL = (Path(__file__).parents[2] / "docs" / "report.md").read_text()
QUERIES = dict(re.findall(r"```sql\n-- (\w+)\n(.*?)```", MANUAL, re.DOTALL))
CONDITIONS = dict(re.findall(r"^\| ([\w ]+) \| `(AND .*?)`", MANUAL, re.MULTILINE))
AMOUNTS = {"days": "sum(effort_days)", "active_days": "sum(active_days)", "lines": "sum(effort_lines)", "units": "1"}
UNCATEGORIZED = "(uncategorized)"


def build_team_condition(*team_names, template="A team"):
    authors = [author for name in team_names for author in TEAMS[name][0]] or ["-"]
    repos = [repo for name in team_names for repo in TEAMS[name][1]] or ["-"]
    return CONDITIONS[template].replace("('Ann Lee')", str(authors)).replace("('acme/infra')", str(repos))


@cache
def run_documented_query(warehouse, name, period, measure="days", condition=""):
    """Return the rows of the query `name`. `period` is the first and last day, or None for all time."""
    period_condition = f"day BETWEEN '{period[0]}' AND '{period[1]}'" if period else "true"
    prefix = QUERIES["prefix"].replace(f"day BETWEEN '{Q2[0]}' AND '{Q2[1]}'", f"{period_condition} {condition}")
    lines = warehouse.fetch_bytes(prefix.replace(AMOUNTS["days"], AMOUNTS[measure]) + QUERIES[name], "JSONEachRow")
    return [json.loads(line) for line in lines.splitlines()]
