"""Distinguishes the fields that an export leaves empty, which it clears, from those that it does not contain."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from materialize_pipeline.domain.items import Item

type FieldsByKey = Mapping[str, tuple[str, ...]]
"""The item fields that each column or JSON key determines. A list that is empty needs no entry: it is a value."""

CSV_FIELDS: FieldsByKey = {
    **{name: (name,) for name in ("title", "body", "type", "author", "created_at", "parent_title")},
    **dict.fromkeys(("parent", "epic"), ("parent", "parent_title")),
    **dict.fromkeys(("status", "status_category"), ("done",)),
    "closed_at": ("closed_at", "done"),
}
JIRA_FIELDS: FieldsByKey = {
    "summary": ("title",),
    "description": ("body",),
    "issuetype": ("type",),
    "labels": ("labels",),
    "reporter": ("author", "is_bot"),
    "status": ("done",),
    "resolutiondate": ("closed_at", "done"),
    # Jira omits an empty `parent`. `workratio` shows that all navigable fields, including `parent`, were requested.
    **dict.fromkeys(("parent", "workratio"), ("parent", "parent_title")),
}
GITHUB_FIELDS: FieldsByKey = {
    **{name: (name,) for name in ("title", "body", "labels", "type")},
    "issueType": ("type",),
    "parent": ("parent", "parent_title"),
}


def mark_cleared_fields(item: Item, present_keys: Iterable[str], fields_by_key: FieldsByKey) -> Item:
    """Set `cleared_fields` to the fields that `present_keys` determine, and for which `item` has no value."""
    names = {name for key in present_keys for name in fields_by_key.get(key, ()) if getattr(item, name) in (None, "")}
    if item.parent:  # An export can name the parent without its title.
        names.discard("parent_title")
    if item.done is False:
        names.add("closed_at")
    return replace(item, cleared_fields=tuple(sorted(names)))
