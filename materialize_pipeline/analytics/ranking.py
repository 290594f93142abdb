"""The order in which the HTML report includes units' text, when there is not enough space for all of it."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from materialize_pipeline.warehouse.report_rows import ReportRow

_RANK_WEIGHTS = {"days": 1, "active_days": 2, "lines": 2}


def rank_rows(rows: Iterable[ReportRow]) -> list[ReportRow]:
    """Sort by rank within each `group_hash`, by each measure, so that the top of each list in the page has text."""
    groups, rows_by_rank = defaultdict(list), defaultdict(list)
    for row in rows:
        groups[row.group_hash].append(row)
    for _, group in sorted(groups.items()):
        for measure, weight in _RANK_WEIGHTS.items():
            for rank, row in enumerate(sorted(group, key=attrgetter(measure, "lines"), reverse=True)):
                rows_by_rank[weight * rank].append(row)
    return list({row.revision: row for rank in sorted(rows_by_rank) for row in rows_by_rank[rank]}.values())
