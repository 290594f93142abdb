"""Converts a Jira issue to an item, from the JSON of REST API version 2 or 3. Field names are the JSON keys."""

from functools import lru_cache

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, field

from materialize_pipeline.domain.ids import TrackerKey
from materialize_pipeline.domain.items import Item
from materialize_pipeline.sources.jira.adf import AdfNode, extract_text
from materialize_pipeline.sources.jira.workflow import is_issue_done
from materialize_pipeline.sources.normalization import normalize_tracker_key, parse_iso_timestamp, parse_tracker_key

EPIC_LINK_TYPE = "com.pyxis.greenhopper.jira:gh-epic-link"
"""The schema type of the custom field that holds an issue's epic. The field's name and id differ between sites."""


class NamedObject(Struct, frozen=True):
    name: str = ""
    key: str = ""


class Status(Struct, frozen=True):
    name: str = ""
    statusCategory: NamedObject = NamedObject()


class User(Struct, frozen=True):
    displayName: str | None = None
    name: str | None = None
    accountType: str | None = None


class ParentFields(Struct, frozen=True):
    summary: str | None = None


class Parent(Struct, frozen=True):
    key: str
    fields: ParentFields = ParentFields()


class IssueFields(Struct, frozen=True):
    """The standard fields that are read. A search requests exactly these, and the epic field."""

    summary: str | UnsetType | None = UNSET
    description: str | AdfNode | None = None
    issuetype: NamedObject | None = None
    labels: tuple[str, ...] | None = None
    parent: Parent | None = None
    reporter: User | None = None
    status: Status | None = None
    resolution: NamedObject | UnsetType | None = UNSET
    created: str | None = None
    updated: str | None = None
    resolutiondate: str | None = None


class EpicField(Struct, frozen=True):
    value: str | Parent | None = None


class FieldSchema(Struct, frozen=True):
    custom: str | None = None


_FIELDS_DECODER = msgspec.json.Decoder(IssueFields)


class Issue(Struct, frozen=True):
    key: str
    fields: Raw = Raw(b"{}")
    api_url: str = field(default="", name="self")

    @property
    def id(self) -> str:
        return normalize_tracker_key(self.key)

    @property
    def parsed_key(self) -> TrackerKey:
        return parse_tracker_key(self.key)

    def decode_fields(self) -> IssueFields:
        return _FIELDS_DECODER.decode(self.fields)

    def to_item(self, fields: IssueFields, epic_field: str | None) -> Item:
        status, reporter, description = fields.status or Status(), fields.reporter or User(), fields.description
        resolution = None if fields.resolution is UNSET else (fields.resolution or NamedObject()).name
        category = status.statusCategory.key or status.statusCategory.name
        is_done = is_issue_done(status.name, category, resolution, has_resolution_date=bool(fields.resolutiondate))
        parent = fields.parent or (self._decode_epic(epic_field) if epic_field else None)
        site_url, separator, _ = self.api_url.partition("/rest/")
        return Item(
            id=self.id,
            kind="issue",
            title=fields.summary or "",
            body=extract_text(description) if isinstance(description, AdfNode) else description or "",
            type=fields.issuetype.name if fields.issuetype else "",
            labels=fields.labels,
            parent=normalize_tracker_key(parent.key) if parent else "",
            parent_title=(parent and parent.fields.summary) or "",
            author=reporter.displayName or reporter.name or "",
            is_bot=reporter.accountType == "app" or None,
            url=f"{site_url}/browse/{self.id}" if separator else "",
            created_at=parse_iso_timestamp(fields.created),
            closed_at=parse_iso_timestamp(fields.resolutiondate) if is_done else None,
            updated_at=parse_iso_timestamp(fields.updated),
            done=is_done,
        )

    def _decode_epic(self, epic_field: str) -> Parent | None:
        epic = _build_epic_decoder(epic_field).decode(self.fields).value
        return Parent(epic) if epic and isinstance(epic, str) else epic or None


@lru_cache(maxsize=16)
def _build_epic_decoder(epic_field: str) -> msgspec.json.Decoder[EpicField]:
    """Return a decoder that reads the JSON key `epic_field` into `EpicField.value`."""
    fields = [("value", str | Parent | None, None)]
    return msgspec.json.Decoder(
        msgspec.defstruct("EpicField", fields, bases=(EpicField,), rename={"value": epic_field})
    )
