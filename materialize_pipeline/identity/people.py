"""Identity resolution: which names, email addresses and logins belong to one person."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from materialize_pipeline.domain.disjoint_set import DisjointSet
from materialize_pipeline.identity.authors import Author, parse_author

UNKNOWN_AUTHOR = "(unknown)"

_PLACEHOLDER_ADDRESS = re.compile(
    r"^[^@]*$|^(?:no-?reply|none|nobody|unknown|root|devnull|you|your\.?email|user|email)?@"
    r"|@(?:localhost(?:\.localdomain)?|\(?none\)?)?$"
)
_PLACEHOLDER_NAMES = frozenset({"your name", "unknown user", "no author", "(no author)", "first last", "deleted user"})

type AuthorKey = tuple[str, bool]
"""An item's `author` text, and whether that author is a bot."""


class People(Struct, frozen=True):
    """Each person and each bot has one unique display name."""

    names_by_author: dict[AuthorKey, str]
    names_by_alias: dict[str, str]
    """The keys are names, addresses and logins in lower case."""


def identify_people(
    item_counts: Counter[AuthorKey],
    configured_aliases: Mapping[str, Iterable[str]],
    mention_counts: Mapping[str, int] | None = None,
) -> People:
    """Group authors into people, each displayed under their configured name, or else their most frequent full name.

    `mention_counts` counts the people named in trailers, reviews, worklogs and squashed branches. Such text can pair
    one person's name with another's address, so it joins an author of `item_counts`, but never merges or renames two.
    """
    mentions = {(text, False): count for text, count in (mention_counts or {}).items()}
    keys = sorted(item_counts) + sorted(mentions.keys() - item_counts.keys())
    authors = [parse_author(text) for text, _ in keys]
    configured_names = _match_configured_names(authors, configured_aliases)
    groups = _group_authors(authors, [is_bot for _, is_bot in keys], configured_names, len(item_counts))

    def rank_author(index: int) -> tuple[bool, bool, bool, int]:
        is_mention = index >= len(item_counts)
        count = (mentions if is_mention else item_counts)[keys[index]]
        return index not in configured_names, is_mention, " " not in authors[index].name, -count

    people = People({}, {})
    used_names: set[str] = set()
    # Configured people come first, so that their names never need a suffix.
    for group in sorted(groups, key=configured_names.keys().isdisjoint):
        primary_index = min(group, key=rank_author)
        primary = authors[primary_index]
        preferred_name = configured_names.get(primary_index) or primary.name or primary.address or UNKNOWN_AUTHOR
        name = _reserve_unique_name(preferred_name, primary.address, used_names)
        people.names_by_alias[name.lower()] = name
        for index in group:
            people.names_by_author[keys[index]] = name
            for alias in authors[index].list_aliases():
                people.names_by_alias.setdefault(alias, name)
    for name in sorted(configured_aliases):
        people.names_by_alias.update({alias.lower(): name for alias in (name, *configured_aliases[name])})
    return people


def _match_configured_names(authors: list[Author], configured_aliases: Mapping[str, Iterable[str]]) -> dict[int, str]:
    """Return configured names by author index. A match by address or login overrides an ambiguous one by name."""
    names_by_alias = {
        _normalize_alias(parse_author(alias).address or parse_author(alias).name): name
        for name in sorted(configured_aliases)
        for alias in (name, *configured_aliases[name])
    }
    return {
        index: names_by_alias[alias]
        for index, author in enumerate(authors)
        for alias in map(_normalize_alias, author.list_aliases())
        if alias in names_by_alias
    }


def _group_authors(
    authors: list[Author], bot_flags: list[bool], configured_names: dict[int, str], first_mention_index: int
) -> Iterable[list[int]]:
    """Group the indexes of authors that share an identifier.

    A bot is never grouped with a person, even if it commits under their address. An identifier that two configured
    people share is ignored. An author from `first_mention_index` on joins the earlier one that matches most
    specifically, if there is one.
    """
    logins = {author.login for author in authors}
    sets = DisjointSet(len(authors))

    def list_keys(index: int) -> list[tuple[str, bool]]:
        identifiers = [f"={configured_names[index]}"] if index in configured_names else []
        identifiers += _list_identifiers(authors[index], logins)
        return [(identifier, bot_flags[index]) for identifier in identifiers]

    def merge_authors(author_indexes: Iterable[int]) -> dict[tuple[str, bool], int]:
        """Union the authors that share an identifier, and return one author for each unambiguous identifier."""
        indexes_by_key = defaultdict(list)
        for index in author_indexes:
            for key in list_keys(index):
                indexes_by_key[key].append(index)
        first_index_by_key = {}
        for key, indexes in indexes_by_key.items():
            if len({configured_names[index] for index in indexes if index in configured_names}) < 2:
                first_index_by_key[key] = indexes[0]
                for index in indexes:
                    sets.union(index, indexes[0])
        return first_index_by_key

    index_by_key = merge_authors(range(first_mention_index))
    unmatched_indexes = []
    for index in range(first_mention_index, len(authors)):
        keys = list_keys(index)[: 1 if index in configured_names else None]
        if matches := [index_by_key[key] for key in keys if key in index_by_key]:
            sets.union(index, matches[0])
        else:
            unmatched_indexes.append(index)
    merge_authors(unmatched_indexes)
    groups = defaultdict(list)
    for index, root in enumerate(sets.list_roots()):
        groups[root].append(index)
    return groups.values()


def _list_identifiers(author: Author, logins: set[str]) -> list[str]:
    """Return the values that are assumed unique to one person: a real address, a login and a full name."""
    name = _normalize_alias(author.name)
    identifiers = [f"{name}<{author.address}"]
    if not _PLACEHOLDER_ADDRESS.search(author.address):
        identifiers.append(author.address)
    if author.login:
        identifiers.append(author.login)
    if _is_full_name(name) or (name and name in logins):
        identifiers.append(name)
    return identifiers


def _is_full_name(name: str) -> bool:
    """A full name contains a space, unless it is written in Chinese, Japanese or Korean characters."""
    if " " in name:
        return name not in _PLACEHOLDER_NAMES
    return len(name) > 1 and all(unicodedata.east_asian_width(character) == "W" for character in name)


def _normalize_alias(alias: str) -> str:
    """Fold case and strip accents, which vary between one person's git configurations."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", alias.casefold()))


def _reserve_unique_name(name: str, address: str, used_names: set[str]) -> str:
    """Append `address` to `name` until it is not in `used_names`, and add the result to that set."""
    while name.lower() in used_names:
        name = f"{name} ({address or 'other'})"
    used_names.add(name.lower())
    return name
