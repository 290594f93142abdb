"""Parsing of the `author` field of items."""

import re
from functools import lru_cache

from msgspec import Struct

_GITHUB_NOREPLY_ADDRESS = re.compile(r"(?:\d+\+)?([^@]+)@users\.noreply\.github\.com")
_AIDER_SUFFIX = " (aider)"
"""Aider appends this to the name of the person who directs it."""


class Author(Struct, frozen=True, gc=False):
    """`address` and `login` are in lower case. An unknown part is empty."""

    name: str
    address: str
    login: str

    def list_aliases(self) -> list[str]:
        """Return the non-empty parts in lower case, from the least specific (the name) to the most (the login)."""
        return [alias for alias in (self.name.lower(), self.address, self.login) if alias]


@lru_cache(maxsize=10_000)
def parse_author(text: str) -> Author:
    """Parse `Name <address>`, an email address, a name or a login."""
    name, bracket, remainder = text.partition("<")
    name, address = " ".join(name.split()).removesuffix(_AIDER_SUFFIX), remainder.partition(">")[0].strip().lower()
    if not bracket and " " not in name:
        name = name.removeprefix("@")
        if "@" not in name:
            return Author(name, "", name.lower())
        name, address = "", name.lower()
    github_match = _GITHUB_NOREPLY_ADDRESS.fullmatch(address)
    return Author(name, address, github_match[1] if github_match else "")
