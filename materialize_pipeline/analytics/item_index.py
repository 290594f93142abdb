"""The titles and URLs of items."""

import re
from collections.abc import Iterable

from materialize_pipeline.domain.ids import CommitId, NumberId, TrackerKey, parse_item_id
from materialize_pipeline.warehouse.unit_details import ItemHeader

_SAFE_URL_PATTERN = re.compile(r"https?://[^\s/@\\]+(?:/\S*)?", re.IGNORECASE)
_REPO_PAGE_PATTERN = re.compile(r"(?!.*/_git/)(.+)/(?:commit|pull|issues|merge_requests)/\w+")


class ItemIndex:
    """Looks up items in `headers`. A missing URL is derived from `jira_url`, or from the repository's other items."""

    def __init__(self, headers: Iterable[ItemHeader], jira_url: str) -> None:
        self._headers = {header.item_id: header for header in headers}
        self._jira_url = jira_url
        self._repo_urls = _find_repo_urls(self._headers.values())

    def get_title(self, item_id: str) -> str:
        header = self._headers.get(item_id)
        return header.title if header else ""

    def get_url(self, item_id: str, kind: str) -> str:
        """Return an http(s) URL without credentials or control characters, or ""."""
        header = self._headers.get(item_id)
        url = (header and header.url) or self._derive_url(item_id, kind)
        return url if url.isprintable() and _SAFE_URL_PATTERN.fullmatch(url) else ""

    def _derive_url(self, item_id: str, kind: str) -> str:
        match parse_item_id(item_id):
            case TrackerKey(project) if self._jira_url and project.isupper():
                return f"{self._jira_url}/browse/{item_id}"
            case NumberId(repo, "#", number) if repo in self._repo_urls:
                return f"{self._repo_urls[repo]}/{'issues' if kind == 'issue' else 'pull'}/{number}"
        return ""


def _find_repo_urls(headers: Iterable[ItemHeader]) -> dict[str, str]:
    repo_urls: dict[str, str] = {}
    for header in headers:
        match parse_item_id(header.item_id):
            case CommitId(repo) | NumberId(repo) if repo not in repo_urls:
                if page := _REPO_PAGE_PATTERN.fullmatch(header.url):
                    repo_urls[repo] = page[1]
    return repo_urls
