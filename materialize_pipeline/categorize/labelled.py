"""Reads labelled files: JSON Lines with the fields `text`, `paths` and `label`."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from materialize_pipeline.categorize.evidence import build_evidence
from materialize_pipeline.domain.answers import Evidence
from materialize_pipeline.domain.items import FileChange, Item, Mix
from materialize_pipeline.domain.taxonomy import Taxonomy, get_theme
from materialize_pipeline.errors import InputError
from materialize_pipeline.text import sanitize_line

THEMES_BY_COMMIT_TYPE = {
    "feat": "feature_delivery",
    "fix": "quality",
    "test": "quality",
    "perf": "quality",
    "refactor": "maintenance",
    "style": "maintenance",
    "docs": "maintenance",
    "build": "maintenance",
    "ci": "maintenance",
    "chore": "maintenance",
}
"""The default theme of each Conventional Commits type. The key order is the class order of the local model."""

_ACTIVITIES = {"adaptive", "corrective", "perfective"}
"""The maintenance activities of the research literature, in which tests and performance are perfective."""
_ACTIVITIES_BY_THEME = {"feature_delivery": "adaptive", "quality": "perfective", "maintenance": "perfective"}


class LabelledRow(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    text: str
    """The title. Any further lines are prepended to `body`."""
    body: str | None = None
    paths: tuple[str, ...] | None = None
    label: str
    kind: Literal["issue", "pr", "commit"] = "commit"

    def to_evidence(self) -> Evidence:
        """Build the evidence of a unit that contains only this item."""
        text, *bodies = [field for field in (self.text, self.body) if field and not field.isspace()] or [""]
        title, *inline_bodies = text.strip().split("\n", 1)
        files = tuple(FileChange(path) for path in self.paths or ())
        item = Item(id="row", kind=self.kind, title=title.strip(), body="\n".join(inline_bodies + bodies), files=files)
        return build_evidence([item])[0]


class LabelledSet(Struct, frozen=True):
    evidence: list[Evidence]
    labels: list[Mix]
    """One per element of `evidence`, keyed by theme, subcategory or activity."""
    get_class: Callable[[str], str] = get_theme
    """Maps a category to the class that it is scored as."""


def read_rows(file: Path) -> Iterator[tuple[int, LabelledRow]]:
    """Yield each row with its line number. `file` may be gzipped."""
    line_number = 0
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
            for line_number, line in enumerate(lines, 1):
                if text := line.lstrip("\ufeff").strip():  # In concatenated files, any line can start with a BOM.
                    yield line_number, _parse_row(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{file}, line {line_number}: {str(error).replace('`$.', '`')}. Each line must be one JSON object, such as "
            '{"text": "Fix the total", "paths": ["cart.py"], "label": "quality", "kind": "commit"}.'
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not in UTF-8. Save it as UTF-8 and try again.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {file}: {error}.") from None


def read_labelled_set(file: Path, taxonomy: Taxonomy) -> LabelledSet:
    """Read `file`, whose labels may be categories of `taxonomy`, Conventional Commits types or activities."""
    rows = list(read_rows(file))
    if not rows:
        raise InputError(f"{file} has no labelled items. Add one JSON object per line, with `text` and `label`.")
    first_line_numbers: dict[str, int] = {}
    for line_number, row in rows:
        first_line_numbers.setdefault(row.label, line_number)
    categories, get_class = _resolve_labels(first_line_numbers, taxonomy, file)
    return LabelledSet(
        [row.to_evidence() for _, row in rows], [{categories[row.label]: 1} for _, row in rows], get_class
    )


def _parse_row(text: str) -> LabelledRow:
    fields = {key.lower(): value for key, value in msgspec.json.decode(text, type=dict[str, object]).items()}
    return msgspec.convert(fields | {"kind": str(fields.get("kind") or "commit").lower()}, LabelledRow)


def _resolve_labels(
    line_numbers_by_label: dict[str, int], taxonomy: Taxonomy, file: Path
) -> tuple[dict[str, str], Callable[[str], str]]:
    """Detect the labelling scheme. Return each label's category, and `LabelledSet.get_class` for that scheme."""
    normalized_labels = {label: _normalize_label(label) for label in line_numbers_by_label}
    known_names = {_normalize_label(part) for name in taxonomy.subcategories for part in (name, *name.split("."))}
    unknown_labels = set(normalized_labels.values()) - known_names
    has_default_themes = _ACTIVITIES_BY_THEME.keys() <= known_names
    if has_default_themes and unknown_labels and set(normalized_labels.values()) <= _ACTIVITIES:
        return normalized_labels, _get_activity
    themes_by_type = (
        THEMES_BY_COMMIT_TYPE if has_default_themes and unknown_labels & THEMES_BY_COMMIT_TYPE.keys() else {}
    )
    themes_by_name = {_normalize_label(theme): theme for theme in taxonomy.themes}
    categories = {}
    for label, line_number in line_numbers_by_label.items():
        name = themes_by_type.get(normalized_labels[label], label)
        try:
            theme = themes_by_name.get(_normalize_label(name))
            categories[label] = theme or taxonomy.resolve(sanitize_line(name[:200]))
        except InputError as error:
            raise InputError(f"{file}, line {line_number}: {error} A theme is also a valid label.") from None
    return categories, get_theme


def _normalize_label(label: str) -> str:
    return "_".join(label.casefold().replace("-", " ").split())


def _get_activity(category: str) -> str:
    theme = get_theme(category)
    return "corrective" if category == "quality.bugfix" else _ACTIVITIES_BY_THEME.get(theme, theme)
