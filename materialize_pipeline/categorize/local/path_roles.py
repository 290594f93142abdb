"""Classifies file paths by role: test, documentation, build and so on."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, get_args

type PathRole = Literal["notes", "ci", "lock", "docs", "test", "build", "example", "config", "source"]
"""In order of precedence, for a path whose components match several roles."""

_FILE_PATTERNS_BY_ROLE: dict[PathRole, str] = {
    "notes": r"change(s|log)([.-].*)?|(history|news)(\.(md|rst|txt))?|release.?notes.*",
    "ci": r"\.?(gitlab-ci|travis|cirrus|jenkinsfile|azure-pipelines|appveyor|bitbucket-pipelines|codecov)([.-].*)?",
    "lock": r".*(\.lock|\.lockb|\.lockfile|[-.]lock\.json|-lock\.yaml)|go\.sum|npm-shrinkwrap\.json|package\.resolved",
    "docs": r".*\.(md|mdx|markdown|rst|adoc|asciidoc|ngdoc|rdoc)|(readme|license|notice|authors|contributors)(\.txt)?",
    "test": r"(.*[_.-])?(tests?|specs?|e2e|bench|benchmarks?)[_.-].*|conftest\.py|.*\.snap"
    r"|(?-i:.*[a-z0-9](Tests?|IT|Spec|TestCase)\.\w+|Test[A-Z].*)",
    "build": r"(pom|build|ivy)\.xml|(package|composer)\.json|(cargo|pyproject)\.toml|go\.mod|setup\.(py|cfg)|gemfile"
    r"|podfile|pubspec\.yaml|meson\.build|cmakelists\.txt|configure\.ac|tox\.ini|mix\.exs|justfile|build|package\.swift"
    r"|(makefile|dockerfile).*|version(\.txt)?|gradlew(\.bat)?|gradle.*\.(properties|jar)|requirements.*\.(txt|in)"
    r"|.*\.(gradle|gradle\.kts|versions\.toml|bazel|bzl|cmake|mk|gyp|gn|nix|sbt|csproj|props|sln)"
    r"|.*\.(gemspec|podspec|pbxproj)",
    "config": r"\..*|.*\.config\.\w+|(tsconfig|checkstyle|renovate).*",
}
_DIRECTORY_PATTERNS_BY_ROLE: dict[PathRole, str] = {
    "notes": r"\.changes|\.changeset|releasenotes|release-notes|changelog|upcoming_changes|newsfragments",
    "ci": r"\.(github|gitlab|circleci|buildkite|azure-pipelines|semaphore)|\.?ci",
    "docs": r"docs?|documentation|javadoc|asciidoc|website",
    "test": r"(.*[_.-])?(tests?|specs?|testing|testdata|testsuite|e2e|fixtures?|snapshots|benchmarks?)([_.-].*)?"
    r"|benches|t|(?-i:.*[a-z0-9]Tests?)",
    "build": r"requirements|gradle|cmake",
    "example": r"examples|samples?|demos?",
    "config": r"\.\w.*|scripts|hack",
}
_ROLES: tuple[PathRole, ...] = get_args(PathRole.__value__)
_MAX_COMPONENT_LENGTH = 100


def _compile_pattern(patterns_by_role: dict[PathRole, str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in patterns_by_role.items()), re.IGNORECASE)


_FILE_PATTERN = _compile_pattern(_FILE_PATTERNS_BY_ROLE)
_DIRECTORY_PATTERN = _compile_pattern(_DIRECTORY_PATTERNS_BY_ROLE)


def classify_paths(paths: Iterable[str]) -> frozenset[PathRole]:
    """Return the roles of `paths`. Release notes accompany any change, so `notes` is returned only on its own."""
    roles = frozenset(map(_classify_path, paths))
    return roles - {"notes"} or roles


@lru_cache(maxsize=1 << 16)
def _classify_path(path: str) -> PathRole:
    *directories, file_name = path.split("/")
    directory_indexes = (_find_role_index(_DIRECTORY_PATTERN, directory) for directory in directories)
    return _ROLES[min([_find_role_index(_FILE_PATTERN, file_name), *directory_indexes])]


@lru_cache(maxsize=1 << 16)
def _find_role_index(pattern: re.Pattern[str], component: str) -> int:
    match = pattern.fullmatch(component[-_MAX_COMPONENT_LENGTH:])
    return _ROLES.index(match.lastgroup if match else "source")
