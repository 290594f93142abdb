"""Settings, credentials and absolute paths. Flags override the environment, which overrides `materialize.toml`.

`load_settings` captures the environment and the working directory once. No other module reads either.
"""

import os
import tomllib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from materialize_pipeline.domain.model_versions import LOCAL_MODEL, is_local_version
from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY, Taxonomy
from materialize_pipeline.errors import InputError
from materialize_pipeline.home.directories import prepare_home, prepare_subdirectory
from materialize_pipeline.home.discovery import CONFIG_FILE_NAME, DEFAULT_HOME, find_project_directory
from materialize_pipeline.home.git import is_tracked
from materialize_pipeline.home.settings_record import has_record, record_settings_file, select_settings_file

type PositiveInt = Annotated[int, Meta(ge=1)]
type Price = Annotated[float, Meta(ge=0)]

KEYS_BY_VARIABLE = {
    "MATERIALIZE_HOME": "home",
    "MATERIALIZE_POSTGRES_URL": "postgres_url",
    "MATERIALIZE_CLICKHOUSE_URL": "clickhouse_url",
    "MATERIALIZE_MODEL": "model",
    "MATERIALIZE_CONCURRENCY": "concurrency",
    "MATERIALIZE_MAX_TOKENS": "max_tokens",
}


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `materialize.toml`. An unknown key is an error."""


class LlmSettings(Section, frozen=True):
    units_per_request: Annotated[int, Meta(ge=1, le=50)] = 6
    request_characters: PositiveInt = 12_000
    timeout_seconds: Annotated[float, Meta(gt=0)] = 120
    temperature: float | None = None
    reasoning_effort: str | None = None
    max_output_tokens: PositiveInt | None = None
    batch: bool = False
    batch_poll_seconds: Annotated[float, Meta(gt=0)] = 30
    input_price: Price | None = None
    """Per million tokens."""
    output_price: Price | None = None


class LocalSettings(Section, frozen=True):
    adapt: bool = False
    mapping: dict[str, str] = {}
    """Maps a default theme or subcategory to a subcategory of a custom taxonomy."""


class GraphSettings(Section, frozen=True):
    max_unit_items: Annotated[int, Meta(ge=2, le=10_000)] = 150
    tracker_projects: tuple[str, ...] = ()
    bots: tuple[str, ...] = ()
    generated_paths: tuple[str, ...] = ()
    people: dict[str, tuple[str, ...]] = {}
    """Maps a person's name to their other names, addresses and logins."""


class GitSettings(Section, frozen=True):
    branches: dict[str, str] = {}
    """Maps a repository to the branch to read instead of HEAD."""


class FilesSettings(Section, frozen=True):
    date_order: Literal["dmy", "mdy"] | None = None
    repo: str | None = None
    """The repository of GitHub exports that do not name one."""
    columns: dict[str, str] = {}
    """Maps a CSV header to an item field."""


class JiraSettings(Section, frozen=True):
    url: str | None = None
    epic_field: str | None = None


class DagsterSettings(Section, frozen=True):
    chunk_size: PositiveInt = 10_000
    max_partitions: PositiveInt = 100_000
    sync_schedule: str = "0 * * * *"
    daily_max_tokens: Annotated[int, Meta(ge=0)] = 2_000_000
    """The limit for all of the sensor's runs in one UTC day."""
    history_days: PositiveInt = 30
    history_runs: PositiveInt = 500
    allowed_hosts: tuple[str, ...] = ()
    """The host names, besides loopback, under which a proxy serves the UI."""
    instance: str | None = None
    """A dagster.yaml whose top-level keys, such as `run_launcher`, replace the built-in ones."""


class TeamSettings(Section, frozen=True):
    people: tuple[str, ...] = ()
    repos: tuple[str, ...] = ()


class Rule(Section, frozen=True):
    """Assigns `category` to each unit that meets all the conditions that are set."""

    category: str
    label: str | None = None
    type: str | None = None
    epic: str | None = None
    path: str | None = None
    title: str | None = None


class Config(Section, frozen=True):
    """The top level of `materialize.toml`."""

    home: str = DEFAULT_HOME
    postgres_url: str | None = None
    clickhouse_url: str | None = None
    model: str | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1024)] = 16
    max_tokens: Annotated[int, Meta(ge=0)] | None = None
    llm: LlmSettings = LlmSettings()
    local: LocalSettings = LocalSettings()
    graph: GraphSettings = GraphSettings()
    git: GitSettings = GitSettings()
    files: FilesSettings = FilesSettings()
    jira: JiraSettings = JiraSettings()
    dagster: DagsterSettings = DagsterSettings()
    teams: dict[str, TeamSettings] = {}
    taxonomy: dict[str, dict[str, str]] = {}
    """Descriptions by theme and subcategory. Empty selects the default taxonomy."""
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        if self.model in ("", LOCAL_MODEL):
            msgspec.structs.force_setattr(self, "model", None)
        elif self.model and (not self.model.isprintable() or is_local_version(self.model)):
            raise InputError(f"{self.model!r} is not a valid model name.")


class Environment(Struct, frozen=True):
    """A snapshot of the process's working directory and variables. It contains credentials: never log or store it."""

    working_directory: Path = msgspec.field(default_factory=Path.cwd)
    variables: dict[str, str] = msgspec.field(default_factory=lambda: dict(os.environ))

    def __repr__(self) -> str:
        return f"Environment(working_directory={self.working_directory!r})"

    def get(self, name: str) -> str:
        """Return a variable without surrounding whitespace, or "" if it is unset."""
        return self.variables.get(name, "").strip()

    def resolve_path(self, path: str) -> Path:
        """Expand `~` and make `path` absolute, without following symbolic links."""
        return self.working_directory / os.path.expanduser(path)  # noqa: PTH111  Path.expanduser raises on `~draft`.


class Settings(Config, frozen=True):
    environment: Environment = msgspec.field(default_factory=Environment)
    base_directory: Path = Path()
    """The directory that a relative `home` starts from."""
    config_path: Path | None = None
    """Where `load_settings` looked for the settings file."""

    @property
    def config_file(self) -> Path:
        """The settings file, which need not exist. Paths in it are relative to its directory."""
        return self.config_path or self.environment.working_directory / CONFIG_FILE_NAME

    @property
    def home_directory(self) -> Path:
        return _resolve_home(self.home, self.environment.working_directory / self.base_directory)

    @property
    def may_lack_config_file(self) -> bool:
        """Whether no file was found, and the home, as one of release 0.1.0, has not recorded whether it has one."""
        return self.config_path is not None and not self.config_path.exists() and not has_record(self.home_directory)

    @property
    def config(self) -> Config:
        """The values alone, without the environment."""
        return Config(*(getattr(self, name) for name in Config.__struct_fields__))

    @property
    def project_directory(self) -> Path:
        """The directory whose move the registered sources follow."""
        home = self.home_directory
        return self.config_file.parent if home.name != DEFAULT_HOME and self.config_file.is_file() else home.parent

    @property
    def categorizer(self) -> str:
        return self.model or LOCAL_MODEL

    @property
    def jira_url(self) -> str:
        return (self.environment.get("JIRA_URL") or self.jira.url or "").rstrip("/")

    def apply_flags(self, **flags: object) -> Settings:
        """Return a validated copy in which each flag that is not None replaces its setting."""
        explicit_flags = {name: value for name, value in flags.items() if value is not None}
        config = _build_config(msgspec.structs.asdict(self.config) | explicit_flags, "an argument")
        return msgspec.structs.replace(self, **msgspec.structs.asdict(config))

    def ensure_home(self) -> Path:
        """Create or repair the directory for all local state, and record its settings file."""
        home = self.home_directory
        prepare_home(home)
        if self.config_path:
            record_settings_file(home, self.config_path)
        return home

    def ensure_directory(self, name: str) -> Path:
        """Create a private subdirectory of the home, which git neither shows nor cleans."""
        directory = self.ensure_home() / name
        prepare_subdirectory(directory)
        return directory


def get_taxonomy(settings: Settings) -> Taxonomy:
    return Taxonomy.from_themes(settings.taxonomy) if settings.taxonomy else DEFAULT_TAXONOMY


def load_settings(environment: Environment | None = None) -> Settings:
    """Find the home and its settings file. Read that, and `environment`, which defaults to this process's."""
    environment = environment or Environment()
    variables, working_directory = environment.variables, environment.working_directory
    environment_values = {key: variables[name] for name, key in KEYS_BY_VARIABLE.items() if variables.get(name)}
    user_directory = Path(variables["HOME"]) if variables.get("HOME") else None
    project_directory = find_project_directory(working_directory, user_directory)
    file = _locate_config_file(environment, project_directory)
    is_named = bool(variables.get("MATERIALIZE_CONFIG")) and file.exists()

    file_values = {} if "home" in environment_values and not is_named else _read_config_file(file)
    home = str((file_values | environment_values).get("home", DEFAULT_HOME))
    is_default_home = Path(home) == Path(DEFAULT_HOME)
    is_project_home = "home" not in environment_values and (is_default_home or file.parent == project_directory)
    base_directory = project_directory if is_project_home else working_directory
    if is_default_home and is_project_home and is_tracked(base_directory / home, variables):
        raise InputError(
            f"{base_directory / home} comes with this git repository, and its files could run code. "
            "Set MATERIALIZE_HOME to another directory."
        )
    if not is_named:
        if "home" in file_values:  # Decide whether to trust the file before reading the home that it names.
            config = _build_config(file_values | environment_values, f"{file} or the environment")
            _reject_tracked_settings(config, file, environment, environment_values)
        file = select_settings_file(_resolve_home(home, base_directory), file)
        file_values = _read_config_file(file)

    config = _build_config(file_values | environment_values, f"{file} or the environment")
    if not is_named:
        _reject_tracked_settings(config, file, environment, environment_values)
    values = msgspec.structs.asdict(msgspec.structs.replace(config, home=home))
    return Settings(**values, environment=environment, base_directory=base_directory, config_path=file)


def _locate_config_file(environment: Environment, project_directory: Path) -> Path:
    """A relative MATERIALIZE_CONFIG starts from the working directory, or else from `project_directory`."""
    if not (name := environment.variables.get("MATERIALIZE_CONFIG")):
        return project_directory / CONFIG_FILE_NAME
    file = environment.working_directory / name
    if not file.exists():
        file = project_directory / name
    if file.name != CONFIG_FILE_NAME and not file.exists():
        raise InputError(f"MATERIALIZE_CONFIG names {name}, which does not exist.")
    return file


def _read_config_file(file: Path) -> dict[str, object]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.exists() else {}
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML in UTF-8: {error}.") from None


def _resolve_home(home: str, base_directory: Path) -> Path:
    return Environment(base_directory, {}).resolve_path(home).resolve()


def _build_config(values: Mapping[str, object], origin: str) -> Config:
    try:
        return msgspec.convert(values, Config, strict=False)
    except msgspec.ValidationError as error:
        error_message = str(error).replace("`$.", "`")
        raise InputError(f"Bad setting in {origin}: {error_message}. See docs/settings.md.") from None


def _reject_tracked_settings(
    settings: Config, file: Path, environment: Environment, environment_keys: Container[str]
) -> None:
    """The project directory is often the analyzed repository, whose files any committer controls."""
    is_default_home = Path(settings.home) == Path(DEFAULT_HOME)
    sensitive_values = {
        "model": settings.model,
        "home": not is_default_home,
        "postgres_url": settings.postgres_url,
        "clickhouse_url": settings.clickhouse_url,
        "jira.url": settings.jira.url and not environment.get("JIRA_URL"),
        "dagster.instance": settings.dagster.instance,
        "dagster.allowed_hosts": settings.dagster.allowed_hosts,
    }
    keys = [key for key, value in sensitive_values.items() if value and key not in environment_keys]
    if keys and is_tracked(file, environment.variables):
        raise InputError(
            f"{file} comes with this git repository, and sets {', '.join(keys)}, which can send your data "
            f"elsewhere or run code. If you trust it, set MATERIALIZE_CONFIG={file}. "
            "Otherwise work in another directory."
        )
