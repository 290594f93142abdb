"""Counts the lines that a person wrote, excluding lock files, vendored code and generated files."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pathspec import GitIgnoreSpec

from materialize_pipeline.domain.items import FileChange
from materialize_pipeline.domain.patterns import compile_path_patterns
from materialize_pipeline.errors import InputError

_EXCLUDED_DIRECTORIES = frozenset({
    "node_modules", "bower_components", "vendor", "vendored", "_vendor", "third_party", "third-party", "thirdparty",
    "3rdparty", "Pods", ".yarn", "site-packages", "generated", "__generated__", "__snapshots__", "dist",
})  # fmt: skip
_SOURCE_ROOTS = frozenset({"java", "kotlin", "scala", "groovy"})
"""Below these, directories are package names: `org/springframework/orm/jpa/vendor` is not vendored code."""
_EXCLUDED_NAMES = frozenset({
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "shrinkwrap.yaml", "packages.lock.json", "go.sum",
    "go.work.sum", "Package.resolved", "Cartfile.resolved", "conda-lock.yml", "pylock.toml", "gradlew", "gradlew.bat",
    "mvnw", "mvnw.cmd", ".pnp.cjs", ".pnp.js", ".pnp.loader.mjs",
})  # fmt: skip
_EXCLUDED_SUFFIXES = (
    ".lock", ".lockb", ".lockfile", ".lock.hcl", ".min.js", ".min.mjs", ".min.css", ".js.map", ".mjs.map", ".css.map",
    ".snap", ".svg", ".pb.go", ".pb.gw.go", ".pb.cc", ".pb.h", ".pb.swift", "_pb2.py", "_pb2.pyi", "_pb2_grpc.py",
    "_pb.js", "_pb.ts", "_pb.d.ts", ".g.dart", ".freezed.dart", ".g.cs", ".Designer.cs", ".designer.cs", ".pbxproj",
    ".pdf", ".eps",
)  # fmt: skip
_GENERATED_NAME = re.compile(
    r"[._]generated\.|\.gen\.|_gen\.go$|-\d{1,4}(?:\.\d{1,4}){2}\.(?:js|css)$|^(?:jquery(?:-ui)?\.js|bootstrap\.css)$"
)


def count_written_lines(files: Iterable[FileChange], generated_paths: tuple[str, ...]) -> tuple[int, int]:
    """Return the added and the deleted lines.

    `generated_paths` excludes more paths in `.gitignore` syntax, or includes them with `!`.
    """
    added = deleted = 0
    for file in files:
        if not (file.generated or _is_excluded(file.path, generated_paths)):
            file_added, file_deleted = get_written_lines(file)
            added, deleted = added + file_added, deleted + file_deleted
    return added, deleted


def get_written_lines(file: FileChange) -> tuple[int, int]:
    """Return the added and the deleted lines, whatever the file's path."""
    return (
        file.added if file.written_added is None else file.written_added,
        file.deleted if file.written_deleted is None else file.written_deleted,
    )


@lru_cache(maxsize=50_000)
def _is_excluded(path: str, patterns: tuple[str, ...]) -> bool:
    if patterns and (is_ignored := _compile_patterns(patterns).check_file(path).include) is not None:
        return is_ignored
    *directories, name = path.split("/")
    if name in _EXCLUDED_NAMES or name.endswith(_EXCLUDED_SUFFIXES) or _GENERATED_NAME.search(name):
        return True
    for directory in directories:
        if directory in _EXCLUDED_DIRECTORIES:
            return True
        if directory in _SOURCE_ROOTS:
            return False
    return False


@lru_cache(maxsize=4)
def _compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    try:
        return compile_path_patterns(patterns, "graph.generated_paths")
    except ValueError as error:
        raise InputError(f"Bad setting graph.generated_paths: {error}. Use .gitignore syntax.") from None
