"""Resolves the teams of materialize.toml to stored authors and repositories."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from materialize_pipeline.domain.abbreviations import find_repo
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings
from materialize_pipeline.text import format_names
from materialize_pipeline.warehouse.activity import TeamFilter
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.items import list_repos
from materialize_pipeline.warehouse.state import PeopleState


class Team(Struct, frozen=True):
    """A team's effort is that of its people, plus anyone's in its repositories. Teams may therefore overlap."""

    name: str
    filter: TeamFilter
    unknown_entries: list[str]
    """Configured people and repositories that appear in no source."""


def resolve_team_names(settings: Settings, requested_names: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct configured names that match `requested_names`, ignoring case."""
    names_by_casefold = {name.casefold(): name for name in settings.teams}
    names = [
        name if name in settings.teams else names_by_casefold.get(name.casefold(), name) for name in requested_names
    ]
    for name in names:
        if name not in settings.teams:
            hint = (
                f"Teams: {format_names(settings.teams)}."
                if settings.teams
                else "Add a [teams.NAME] table with `people` or `repos` to materialize.toml."
            )
            raise InputError(f"No team is named `{name}`. {hint}")
    return tuple(dict.fromkeys(names))


def read_teams(warehouse: Warehouse, settings: Settings, names: Collection[str]) -> list[Team]:
    configs = {name: settings.teams[name] for name in names}
    authors_by_alias = PeopleState.read(warehouse).names if any(config.people for config in configs.values()) else {}
    known_repos = list_repos(warehouse) if any(config.repos for config in configs.values()) else set()
    teams = []
    for name, config in configs.items():
        authors = {person: _find_author(person, authors_by_alias) for person in config.people}
        repos = {repo: find_repo(repo, known_repos) for repo in config.repos}
        unknown_entries = [entry for entry, match in (*authors.items(), *repos.items()) if not match]
        teams.append(Team(name, TeamFilter(_list_matches(authors), _list_matches(repos)), unknown_entries))
    return teams


def build_team_warnings(teams: Iterable[Team]) -> list[str]:
    return [
        f"The team {team.name} lists {format_names(team.unknown_entries)}, which no source contains. "
        "Check materialize.toml."
        for team in teams
        if team.unknown_entries
    ]


def _find_author(person: str, authors_by_alias: Mapping[str, str]) -> str | None:
    """`person` is a name, an email address, a login or `Name <address>`."""
    name, _, address = person.lower().partition("<")
    return authors_by_alias.get(address.strip("> ")) or authors_by_alias.get(" ".join(name.split()).removeprefix("@"))


def _list_matches(matches_by_entry: Mapping[str, str | None]) -> list[str]:
    return sorted({match for match in matches_by_entry.values() if match})
