"""Resolves a source name, as typed or as registered, to a source."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import FilesSettings, Settings
from materialize_pipeline.sources.contract import Source
from materialize_pipeline.sources.files import FileSource
from materialize_pipeline.sources.git import GitSource
from materialize_pipeline.sources.github import GitHubSource
from materialize_pipeline.sources.jira import JiraSource
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.user_settings import list_active_settings


class SourceSpec(Struct, frozen=True, omit_defaults=True):
    """A source's name, and the options that are registered with it."""

    name: str
    date_order: str | None = None
    repo: str | None = None

    def resolve(self, settings: Settings) -> str:
        """Validate the source, and return its name as an absolute one. A subdirectory is not yet its repository."""
        source = self.open(settings)
        return str(_resolve_path(self.name, settings)) if isinstance(source, GitSource) else source.name

    def open(self, settings: Settings, registered_names: Collection[str] = ()) -> Source:
        """A directory in `registered_names` must still be a repository of its own."""
        scheme, separator, project = self.name.partition(":")
        if separator and scheme == "github":
            return GitHubSource(project, settings)
        if separator and scheme == "jira":
            return JiraSource(project, settings)
        path = _resolve_path(self.name, settings)
        if path.is_dir():
            return GitSource(path, settings, registered_names)
        if not path.exists():
            raise InputError(
                f"{self.name!r} does not exist. A source is a git repository on this machine, a file, "
                "github:OWNER/REPO or jira:PROJECT."
            )
        options = {"date_order": self.date_order, "repo": self.repo}
        files = msgspec.structs.asdict(settings.files) | {name: value for name, value in options.items() if value}
        return FileSource(path, settings.apply_flags(files=msgspec.convert(files, FilesSettings)))


def list_registered_sources(warehouse: Warehouse) -> dict[str, SourceSpec]:
    """Return the sources by name, in order of registration."""
    return {
        setting.name: msgspec.json.decode(setting.value, type=SourceSpec)
        for setting in list_active_settings(warehouse, "source")
    }


def list_dry_run_sources(warehouse: Warehouse) -> list[str]:
    """Return the registered sources that only a dry run has named. Their text must not reach an LLM."""
    names = [setting.name for setting in list_active_settings(warehouse, "dry_run_source")]
    registered = list_registered_sources(warehouse) if names else {}
    return [name for name in names if name in registered]


def list_implied_sources(warehouse: Warehouse) -> list[str]:
    """Return the dry-run sources that a `run` without arguments names: all of them, if there is no other source."""
    names = list_dry_run_sources(warehouse)
    return names if names and len(names) == len(list_registered_sources(warehouse)) else []


def resolve_registered_name(name: str, warehouse: Warehouse, settings: Settings) -> str:
    """Return the registered source that `name` denotes, as a path or as a suffix. The path need not exist."""
    registered_names = list_registered_sources(warehouse)
    path = _resolve_path(name, settings)
    for candidate in path.parent.resolve() / path.name, path.resolve():
        if str(candidate) in registered_names:
            return str(candidate)
    suffix = f"/{name}".casefold()
    matches = [registered for registered in registered_names if f"/{registered}".casefold().endswith(suffix)]
    if len(matches) != 1:
        problem = "matches several sources" if matches else "is not a registered source"
        raise InputError(f"{name!r} {problem}. Choose from: {', '.join(matches or registered_names) or 'none yet'}.")
    return matches[0]


def resolve_sources(specs: Sequence[SourceSpec], warehouse: Warehouse, settings: Settings) -> list[SourceSpec]:
    """Give `specs` their canonical names and registered options. If it is empty, return all registered sources."""
    registered = list_registered_sources(warehouse)
    resolved: dict[str, SourceSpec] = {}
    for spec in specs:
        name = spec.open(settings, registered).name
        previous = registered.get(name, spec)
        resolved[name] = SourceSpec(name, spec.date_order or previous.date_order, spec.repo or previous.repo)
    return list((resolved or registered).values())


def find_missing_sources(names: Iterable[str]) -> list[str]:
    """Return the paths among `names` that do not exist. That is no error: users delete exports after a sync."""
    return [name for name in names if Path(name).is_absolute() and not Path(name).exists()]


def _resolve_path(name: str, settings: Settings) -> Path:
    path = settings.environment.resolve_path(name)
    if not name or re.search("[\0\ud800-\udfff]", str(path)):
        raise InputError(f"{name!r} is not a valid source. Give a path that is not empty, and is valid UTF-8.")
    return path
