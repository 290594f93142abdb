"""Validates the project key and the settings of a Jira source."""

import re

from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.api.service import Service
from materialize_pipeline.sources.api.source import ApiSource
from materialize_pipeline.text import quote_value


class JiraSource(ApiSource):
    def __init__(self, project: str, settings: Settings) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,254}", project):
            raise InputError(
                f"{quote_value(project)} is not a Jira project key. For issues like PAY-12, write jira:PAY."
            )
        self._project = project.upper()
        super().__init__(f"jira:{self._project}", settings)

    def _open_service(self) -> Service:
        from materialize_pipeline.sources.jira.service import JiraService  # Deferred: imports httpx2.

        settings = self._settings
        if not settings.jira_url:
            raise InputError(f"{self.name} requires JIRA_URL, such as https://example.atlassian.net.")
        if not (token := settings.environment.get("JIRA_API_TOKEN")):
            raise InputError(f"{self.name} requires JIRA_API_TOKEN, and on Jira Cloud also JIRA_EMAIL.")
        email = settings.environment.get("JIRA_EMAIL")
        return JiraService(self._project, settings.jira_url, email, token, settings.jira.epic_field)
