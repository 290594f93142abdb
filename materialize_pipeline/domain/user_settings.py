"""Settings that users make by command, which no sync can restore."""

from typing import Literal

from msgspec import Struct

type UserSettingKind = Literal["source", "override", "location", "renamed_source", "dry_run_source", "source_state"]


class UserSetting(Struct, frozen=True):
    kind: UserSettingKind
    name: str
    value: str
    """JSON, or empty if the setting is cleared."""
    version: int
