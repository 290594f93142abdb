"""Selects the organization's commits that the local categorizer is fine-tuned on.

A new adaptation recategorizes every unit, so it must change rarely, yet depend only on the final data. It is therefore
trained on the earliest 2^k commits, and changes only when the commit count doubles. Issues and pull requests are
excluded because their text and labels are mutable.
"""

import heapq
from collections.abc import Sequence
from zlib import crc32

from materialize_pipeline.categorize.labelled import THEMES_BY_COMMIT_TYPE, LabelledRow
from materialize_pipeline.categorize.local.prefixes import split_title
from materialize_pipeline.domain.ids import CommitId, parse_item_id
from materialize_pipeline.domain.items import Item

MIN_COMMITS = 512
MAX_SAMPLED_COMMITS = 2048
MIN_TRAINING_EXAMPLES = 100


def select_training_ids(dated_ids: Sequence[tuple[int, str]]) -> list[str]:
    """Return the commit ids to pass to `train_adaptation`. `dated_ids` has (epoch seconds, id) for any items."""
    commits = sorted(entry for entry in dated_ids if isinstance(parse_item_id(entry[1]), CommitId))
    if len(commits) < MIN_COMMITS:
        return []
    earliest_commits = commits[: 2 ** (len(commits).bit_length() - 1)]
    hashed_ids = ((crc32(item_id.encode()), item_id) for _, item_id in earliest_commits)
    return [item_id for _, item_id in heapq.nsmallest(MAX_SAMPLED_COMMITS, hashed_ids)]


def train_adaptation(items: Sequence[Item]) -> str:
    """Return the `adaptation` for `LocalCategorizer`, or "" below `MIN_TRAINING_EXAMPLES` prefixed commits."""
    commits = [item for item in items if item.kind == "commit" and not item.is_bot]
    rows = [row for commit in sorted(commits, key=lambda commit: commit.id) if (row := _label_commit(commit))]
    if len(rows) < MIN_TRAINING_EXAMPLES:
        return ""

    from materialize_pipeline.categorize.local.training.adaptation import fit_adaptation  # Imports NumPy.

    return fit_adaptation(rows)


def _label_commit(commit: Item) -> LabelledRow | None:
    """Use the commit's type prefix as its label. Return None if it has none."""
    title = split_title(commit.title)
    if title.type not in THEMES_BY_COMMIT_TYPE or not title.text:
        return None
    paths = tuple(file.path for file in commit.files or ())
    return LabelledRow(text=title.text, body=commit.body, paths=paths, label=title.type)
