"""Validates the repository name and the settings of a GitHub source."""

import re

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.api.service import Service
from materialize_pipeline.sources.api.source import ApiSource
from materialize_pipeline.text import quote_value

DEFAULT_API_URL = "https://api.github.com"


class GitHubSource(ApiSource):
    def __init__(self, repo: str, settings: Settings) -> None:
        self._repo = repo.lower().removesuffix("/").removesuffix(".git")
        if not re.fullmatch(r"[a-z0-9_.-]{1,100}/[a-z0-9_.-]{1,100}", self._repo):
            raise InputError(f"{quote_value(repo)} is not a GitHub repository name. Write github:OWNER/REPO.")
        super().__init__(f"github:{self._repo}", settings)

    def _open_service(self) -> Service:
        from materialize_pipeline.sources.github.service import GitHubService  # Deferred: imports httpx2.

        environment = self._settings.environment
        if not (token := environment.get("GITHUB_TOKEN")):
            raise InputError(f"{self.name} requires GITHUB_TOKEN, with read access to issues and pull requests.")
        return GitHubService(self._repo, environment.get("GITHUB_API_URL") or DEFAULT_API_URL, token)
