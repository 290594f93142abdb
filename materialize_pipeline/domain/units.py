"""Work units, the output of the graph. Field names and order are stored, and are inputs of unit digests."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from materialize_pipeline.domain.items import ItemKind

Role = Literal["author", "co_author", "reviewer", "worklog"]


class Member(Struct, frozen=True, array_like=True, gc=False):
    """An item in a unit: either synced, or a placeholder known only from references."""

    item_id: str
    kind: ItemKind
    repo: str


class Link(Struct, frozen=True, array_like=True, gc=False):
    """An edge between two members. The fields form a sentence: `acme/shop#7` `closes` `PAY-12`."""

    from_id: str
    reason: str
    to_id: str


class Effort(Struct, array_like=True, gc=False):
    """Mutable, because `effort.allocation` adjusts the rows in place. Only `author` rows have lines and active days."""

    day: date
    repo: str
    author: str
    """The person's display name, which is the same for all their aliases."""
    is_bot: bool
    days: float
    """The estimated or logged days of work."""
    lines: int
    role: Role
    active_days: float
    """A day with a commit counts 1, split equally among the person's units."""


class Calibration(Struct, frozen=True):
    """The factor that fits the estimate to the worklogs, and the units and hours that it was fitted on."""

    scale: float = 1.0
    unit_count: int = 0
    logged_hours: float = 0.0


class Unit(Struct, frozen=True, gc=False):
    id: str
    members: tuple[Member, ...]
    """Issues, then pull requests, then commits, each in chronological order. The first one's id is the unit's id."""
    links: tuple[Link, ...]
    effort: tuple[Effort, ...]
    """One row per day, repository, author and role."""
    from_ts: datetime | None
    to_ts: datetime | None
    ancestors: tuple[str, ...]
    """The parent of the first member that has one, then its parent, up to the epic."""


class WorkGraph(Struct, frozen=True):
    units: list[Unit]
    people: dict[str, str]
    """Maps each lower-case name, address and login to its `Effort.author`."""
    commit_count: int
    person_day_count: int
    line_count: int
    """This and the two counts above are totals of the input, against which the units' sums are checked."""
    effort_days: float
    """The total over people and months, against which the units' sum is checked."""
    calibration: Calibration
