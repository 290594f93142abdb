"""Bot detection. Every pattern that identifies a bot is here; those of coding agents are in `agents`.

The results are stored in nodes and evidence: changing a pattern requires a new `NODE_VERSION` and `EVIDENCE_VERSION`.
"""

import re
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec import Struct

from materialize_pipeline.identity.authors import parse_author
from materialize_pipeline.settings import GraphSettings

MAX_AUTHOR_LENGTH = 300


class NameMatch(Enum):
    """Which names and logins identify a known bot."""

    PREFIX = auto()
    """Any that starts with the bot's name."""
    FULL = auto()
    """Only the bot's name, optionally with a role (`jenkins-ci`): it could be the start of a person's name."""
    NONE = auto()
    """None: the generic patterns or the source must identify the author as a bot."""


class KnownBot(Struct, frozen=True):
    name: str
    """A regular expression in lower case."""
    name_match: NameMatch = NameMatch.FULL
    branch_prefix: str = ""
    updates_dependencies: bool = False
    mailbox: str = ""
    """A regular expression for the local part of the bot's email address."""


KNOWN_BOTS = (
    # Dependency updates.
    KnownBot("dependabot", NameMatch.PREFIX, "dependabot/", updates_dependencies=True, mailbox="dependabot"),
    KnownBot("greenkeeper", NameMatch.PREFIX, "greenkeeper/", updates_dependencies=True),
    KnownBot("renovate", branch_prefix="renovate/", updates_dependencies=True, mailbox="renovate"),
    KnownBot("snyk", branch_prefix="snyk-", updates_dependencies=True),
    KnownBot("scala[ -]steward", updates_dependencies=True),
    KnownBot("scala.steward", NameMatch.NONE, updates_dependencies=True),  # Any other separator.
    KnownBot("depfu", NameMatch.NONE, updates_dependencies=True),
    KnownBot("pyup", NameMatch.NONE, updates_dependencies=True),
    # Releases, merges and repository maintenance.
    KnownBot("release-please", NameMatch.PREFIX, "release-please--"),
    KnownBot("semantic-release", NameMatch.PREFIX),
    KnownBot("pre-commit-ci", NameMatch.PREFIX, "pre-commit-ci-"),
    KnownBot("allcontributors", NameMatch.PREFIX),
    KnownBot("mergify"),
    KnownBot("bors"),
    KnownBot("homu"),
    KnownBot("imgbot"),
    KnownBot("copilot"),
    # Translation.
    KnownBot("(?:hosted )?weblate"),
    KnownBot("crowdin"),
    KnownBot("transifex"),
    # Continuous integration.
    KnownBot("github[ -]action", NameMatch.PREFIX, mailbox="actions?|github-actions"),
    KnownBot("gitlab[ -](?:ci|runner)"),
    KnownBot("azure pipelines"),
    KnownBot("jenkins"),
    KnownBot("teamcity"),
    KnownBot("bamboo"),
    KnownBot("buildkite"),
    KnownBot("circleci"),
    KnownBot("travis[ -]ci"),
)

_APP_PREFIX = "app/"
_APP_SUFFIX = "[bot]"
_ROLE_SUFFIX = "(?:[ _-](?:ci|user|server|agent))?"
_GENERIC_NAMES = (
    re.escape(_APP_SUFFIX),
    f"^{_APP_PREFIX}",
    "^bot[_-]",
    "(?:^|[ _.-])(?:bot|robot|buildbot|buildmaster|builds|automation|autoroll(?:er)?)$",
    f"^ci{_ROLE_SUFFIX}$",
)
_GENERIC_ADDRESSES = (f"{re.escape(_APP_SUFFIX)}@", "[_-]bot@", "^(?:bot|buildmaster)@")
_GENERIC_CAMEL_CASE_NAME = re.compile("[a-z]Bot$")


def _compile_alternatives(*patterns: str, flags: re.RegexFlag = re.NOFLAG) -> re.Pattern[str]:
    return re.compile("|".join(patterns), flags)


_NAME_PATTERN = _compile_alternatives(
    *_GENERIC_NAMES,
    *(f"^(?:{bot.name})" for bot in KNOWN_BOTS if bot.name_match is NameMatch.PREFIX),
    *(f"^(?:{bot.name}){_ROLE_SUFFIX}$" for bot in KNOWN_BOTS if bot.name_match is NameMatch.FULL),
)
_ADDRESS_PATTERN = _compile_alternatives(
    *_GENERIC_ADDRESSES, *(f"^(?:{bot.mailbox})@" for bot in KNOWN_BOTS if bot.mailbox)
)
_DEPENDENCY_BOT_PATTERN = _compile_alternatives(
    *(bot.name for bot in KNOWN_BOTS if bot.updates_dependencies), flags=re.IGNORECASE
)
_BRANCH_PREFIXES = tuple(bot.branch_prefix for bot in KNOWN_BOTS if bot.branch_prefix)


def is_bot(author: str, source_flag: bool | None, settings: GraphSettings) -> bool:
    """Decide by `settings.bots`, then by `source_flag` (the item's `is_bot`), then by name.

    The name is ignored for an author in `settings.people`.
    """
    if settings.bots and _matches_any_glob(author, settings.bots):
        return True
    if source_flag is not None:
        return source_flag
    return has_bot_name(author) and not is_configured_person(author, settings)


def is_configured_person(author: str, settings: GraphSettings) -> bool:
    return any(_matches_any_glob(author, (name, *aliases)) for name, aliases in settings.people.items())


@lru_cache(maxsize=10_000)
def _matches_any_glob(author: str, globs: tuple[str, ...]) -> bool:
    aliases = (author.lower(), *parse_author(author).list_aliases())
    # `[` is escaped, so that `deploy[bot]` is no character class.
    return any(fnmatchcase(alias, glob.lower().replace("[", "[[]")) for glob in globs for alias in aliases)


@lru_cache(maxsize=10_000)
def has_bot_name(author: str) -> bool:
    """Return whether the name, address or login in `author` matches a known bot or a generic pattern."""
    parsed = parse_author(author[:MAX_AUTHOR_LENGTH])
    if _ADDRESS_PATTERN.search(parsed.address) or _GENERIC_CAMEL_CASE_NAME.search(parsed.name):
        return True
    name = parsed.name.lower().removesuffix(" le bot")  # Le Bot is a surname.
    return bool(_NAME_PATTERN.search(name) or _NAME_PATTERN.search(parsed.login))


def is_bot_branch(branch: str) -> bool:
    return branch.startswith(_BRANCH_PREFIXES)


def is_dependency_bot(author: str) -> bool:
    """Return whether `author`, already known to be a bot, is one that updates dependencies."""
    return bool(_DEPENDENCY_BOT_PATTERN.search(author))


def has_bot_suffix(login: str) -> bool:
    return login.endswith(_APP_SUFFIX)


def normalize_bot_login(login: str) -> str:
    """Return a GitHub App's login as git and the REST API spell it: `NAME[bot]`.

    `gh` spells it `app/NAME`, and the GraphQL API `NAME`.
    """
    return login.removeprefix(_APP_PREFIX).removesuffix(_APP_SUFFIX) + _APP_SUFFIX
