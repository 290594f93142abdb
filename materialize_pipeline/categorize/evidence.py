"""Builds a unit's evidence: titles first, then labels and paths, then body text up to the length limit."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from materialize_pipeline.categorize.boilerplate import MIN_PASSAGE_LENGTH, clean_title, extract_passages, truncate_text
from materialize_pipeline.domain.answers import Evidence, EvidenceLine, EvidenceTag
from materialize_pipeline.domain.items import Item
from materialize_pipeline.identity.authors import parse_author
from materialize_pipeline.identity.bots import is_bot
from materialize_pipeline.settings import GraphSettings

EVIDENCE_VERSION = 4
"""Increment when the same items would produce different evidence."""

MAX_EVIDENCE_LENGTH = 1060
"""The limit on the total characters of a unit's lines."""

_MAX_TITLE_LENGTH = 160
_MAX_TOTAL_TITLE_LENGTH = 540
_MAX_TITLES_BY_KIND: dict[EvidenceTag, int] = {"issue": 3, "pr": 3, "commit": 6}
_MAX_BODIES = 3
_MAX_PATHS = 6
_MAX_PATHS_LENGTH = 140
_DEFAULT_GRAPH_SETTINGS = GraphSettings()

_UNINFORMATIVE_TITLE = re.compile(
    r"(?:fixup|squash|amend)! |merge (?:branch|remote)|wip\W*$|(?:chore: )?(?:update|tweak|lint|format)\W*$"
    r"|(?:address|apply)\w* (?:\w+ )?(?:review|feedback|comments|suggestion)",
    re.IGNORECASE,
)

type _SourcedLine = tuple[EvidenceLine, str]
"""A line, and the id of the item that it came from."""


def build_evidence(items: Sequence[Item]) -> tuple[Evidence, tuple[str, ...]]:
    """Return the evidence for a unit's `items`, and the id of the item that each line came from.

    `items` must be in member order: issues, then pull requests, then commits, each sorted by time.
    """
    item_ids_by_line = dict(_iter_title_lines(items))
    item_ids_by_line.update(_iter_metadata_lines(items))
    item_ids_by_line.update(_iter_path_lines(items))
    remaining_length = MAX_EVIDENCE_LENGTH - sum(len(line.text) for line in item_ids_by_line)
    for line, item_id in _iter_body_lines(items, remaining_length):
        item_ids_by_line.setdefault(line, item_id)
    return Evidence.from_lines(tuple(item_ids_by_line)), tuple(item_ids_by_line.values())


def _iter_title_lines(items: Sequence[Item]) -> Iterator[_SourcedLine]:
    """Yield distinct titles: a squash commit repeats its pull request's. Uninformative titles are only a fallback."""
    seen_titles, remaining_length = {""}, _MAX_TOTAL_TITLE_LENGTH
    candidates = [
        item for item in items if (item.title or item.branch) and not _UNINFORMATIVE_TITLE.match(item.title)
    ] or items
    for kind, max_count in _MAX_TITLES_BY_KIND.items():
        for item in _sample_evenly([item for item in candidates if item.kind == kind], max_count):
            title = clean_title(item.title or item.branch, _MAX_TITLE_LENGTH)
            if title not in seen_titles and len(title) <= remaining_length:
                yield EvidenceLine(kind, title), item.id
                seen_titles.add(title)
                remaining_length -= len(title)


def _iter_metadata_lines(items: Sequence[Item]) -> Iterator[_SourcedLine]:
    if typed_items := [item for item in items if item.type]:
        yield from _join_values("type", [item.type for item in typed_items], 30, typed_items[0])
    if labelled_items := [item for item in items if item.labels]:
        labels = sorted(label for item in labelled_items for label in item.labels or ())
        yield from _join_values("labels", labels, 100, labelled_items[0])
    if child_items := [item for item in items if item.parent_title]:
        yield from _join_values("parent", [child_items[0].parent_title], 90, child_items[0])
    if bot_items := [item for item in items if _is_bot_item(item)]:
        yield from _join_values("bot", [parse_author(bot_items[0].author).name or "bot"], 30, bot_items[0])


def _iter_path_lines(items: Sequence[Item]) -> Iterator[_SourcedLine]:
    """Yield a line of the most often changed paths. Line counts are ignored, so they cannot change the input hash."""
    if items_with_files := [item for item in items if item.files]:
        files = [file for item in items_with_files for file in item.files or ()]
        change_counts = Counter([file.path for file in files if not file.generated] or [file.path for file in files])
        paths: list[str] = []
        for count in sorted(set(change_counts.values()), reverse=True):
            tied_paths = sorted(path for path in change_counts if change_counts[path] == count)
            paths += _sample_evenly(tied_paths, _MAX_PATHS - len(paths))
        yield from _join_values("paths", list(map(_shorten_path, paths)), _MAX_PATHS_LENGTH, items_with_files[0])


def _iter_body_lines(items: Sequence[Item], max_length: int) -> Iterator[_SourcedLine]:
    """Divide `max_length` among up to `_MAX_BODIES` bodies. Skip bots, which quote other projects' release notes."""
    items_by_body: dict[str, Item] = {}
    for item in items:
        if item.body and not _is_bot_item(item):
            items_by_body.setdefault(item.body, item)
    bodies: list[tuple[Item, list[str]]] = []
    for item in list(items_by_body.values())[: 4 * _MAX_BODIES]:
        if len(bodies) < _MAX_BODIES and (passages := extract_passages(item.body, max_length)):
            bodies.append((item, passages))
    lengths = [sum(map(len, passages)) for _, passages in bodies]
    for (item, passages), quota in zip(bodies, _allocate_quotas(lengths, max_length), strict=True):
        for passage in passages:
            if quota >= min(len(passage), MIN_PASSAGE_LENGTH):
                yield EvidenceLine("text", truncate_text(passage, quota)), item.id
            quota -= len(passage)


def _allocate_quotas(lengths: list[int], capacity: int) -> list[int]:
    """Divide `capacity` with max-min fairness: equally, with the surplus of short texts going to longer ones."""
    quotas = [0] * len(lengths)
    for rank, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        quotas[index] = min(lengths[index], capacity // (len(lengths) - rank))
        capacity -= quotas[index]
    return quotas


def _join_values(tag: EvidenceTag, values: list[str], max_length: int, item: Item) -> Iterator[_SourcedLine]:
    """Yield one line of the distinct `values` that fit in `max_length`, unless it is empty after cleaning."""
    text, *remaining_values = dict.fromkeys(values)
    for value in remaining_values:
        if len(text) + len(value) + 2 <= max_length:
            text += f", {value}"
    if text := clean_title(text, max_length):
        yield EvidenceLine(tag, text), item.id


def _sample_evenly[T](values: list[T], max_count: int) -> list[T]:
    """Return up to `max_count` evenly spaced values, which represent a long list better than its prefix does."""
    if len(values) <= max_count:
        return values
    return [values[index * len(values) // max_count] for index in range(max_count)]


def _shorten_path(path: str) -> str:
    """Reduce a long path to its first and last two components."""
    if len(path) <= 60 or len(parts := path.split("/")) <= 4:
        return path
    return "/".join([parts[0], "...", *parts[-2:]])


def _is_bot_item(item: Item) -> bool:
    return is_bot(item.author, item.is_bot, _DEFAULT_GRAPH_SETTINGS)
