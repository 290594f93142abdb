"""Selects the reader for a file. The content takes precedence over the suffix: exports are saved under any name."""

import re
from collections.abc import Iterator
from pathlib import Path

from materialize_pipeline.domain.items import Item
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.files.json_export import JsonExportReader
from materialize_pipeline.sources.files.reading import iter_lines, open_json
from materialize_pipeline.sources.files.records import read_records
from materialize_pipeline.sources.merge import merge_repeated_exports

RECORD_SUFFIXES = {".jsonl", ".ndjson"}
PREFIX_CHARACTERS = 65_536
_JSON_START = re.compile(r'\s*(\{|\[\s*[\[\]{"0-9])')


def read_items(path: Path, settings: Settings, stored: SyncState, notes: list[str]) -> Iterator[Item]:
    """Yield the file's items, and append warnings to `notes`."""
    with open_json(path, errors="replace") as file:
        prefix = file.read(PREFIX_CHARACTERS).lstrip()
    if _is_record_file(path, prefix):
        # `surrogateescape` defers a decoding error to its record, so that the message can include the line number.
        with open_json(path, errors="surrogateescape") as file:
            yield from read_records(iter_lines(file))
    elif _JSON_START.match(prefix) or path.suffix.lower() == ".json":
        yield from merge_repeated_exports(JsonExportReader(settings, stored, notes).read(path))
    else:
        from materialize_pipeline.sources.files.jira_csv import read_jira_csv  # Deferred: imports babel.

        yield from merge_repeated_exports(read_jira_csv(path, settings.files, notes))


def _is_record_file(path: Path, prefix: str) -> bool:
    """Inspect the first line's keys: an export can also have one object per line, as from `gh api --jq '.[]'`."""
    line = prefix.partition("\n")[0].rstrip()
    if line == "{" or (line.startswith("[") and _JSON_START.match(prefix)):
        return False  # `JsonExportReader` also reads indented records and arrays of records.
    keys = set(re.findall(r'"(\w{1,10})"\s*:', line))
    if line.startswith("{") and "kind" in keys and "fields" not in keys:
        return True
    is_export = keys & {"key", "fields", "issues", "items", "url", "html_url"} or (
        "number" in keys and "repo" not in keys
    )
    return path.suffix.lower() in RECORD_SUFFIXES and not is_export
