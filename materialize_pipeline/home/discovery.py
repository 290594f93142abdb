"""Finds the project directory from any of its subdirectories, as git finds its repository."""

from pathlib import Path

from materialize_pipeline.home.directories import is_own
from materialize_pipeline.home.git import has_stub_repository

CONFIG_FILE_NAME = "materialize.toml"
DEFAULT_HOME = ".materialize"


def find_project_directory(working_directory: Path, user_directory: Path | None) -> Path:
    """Return the nearest directory with a home or a settings file. The search ends at another user's.

    A new project is the enclosing git work tree, unless that is `user_directory`, or else `working_directory`.
    """
    work_tree = None
    for directory in working_directory, *working_directory.parents:
        if markers := [path for name in (DEFAULT_HOME, CONFIG_FILE_NAME) if (path := directory / name).exists()]:
            if directory == working_directory or all(map(is_own, markers)):
                return directory
            break
        if work_tree is None and (directory / ".git").exists() and not has_stub_repository(directory):
            work_tree = directory
    return work_tree if work_tree and work_tree != user_directory and is_own(work_tree) else working_directory
