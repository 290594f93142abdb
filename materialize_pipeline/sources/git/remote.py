"""Derives a repository's name and web URLs from its remote's URL, discarding any credentials in it."""

import re
from urllib.parse import quote, unquote

from msgspec import Struct, field

_URL = re.compile(r"(?!file:)[a-z+]+://(?:.*@(?=[^@]*/))?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]*).*", re.IGNORECASE)
_SCP_URL = re.compile(r"(?:[^/]*@)?(?P<host>[^/:@]{2,}):(?!//)(?P<path>[^@:]+)")
_REMOTE_HELPER_PREFIX = re.compile(r"^[\w-]+::")
_ROUTING_SEGMENT = re.compile(r"^(?:scm|v3)/(?=.+/)|(?<=/)_git/|^_git/")
"""Path segments of Bitbucket Data Center and Azure DevOps that are not part of the repository's name."""
_WEB_ROUTES = (
    (re.compile(r"github(?:\.\w+)+|[\w-]+\.ghe\.com"), "commit", "pull"),
    (re.compile(r"gitlab(?:\.\w+)+"), "-/commit", "-/merge_requests"),
    (re.compile(r"bitbucket\.org"), "commits", "pull-requests"),
    (re.compile(r"codeberg\.org"), "commit", "pulls"),
    (re.compile(r"dev\.azure\.com"), "commit", "pullrequest"),
)


class Remote(Struct, frozen=True):
    """The URL prefixes are empty for an unknown host. The keys are inputs of stored digests."""

    repo: str
    commit_url_prefix: str = field(default="", name="commit_pages")
    pull_url_prefix: str = field(default="", name="pull_pages")


def parse_remote(url: str, directory_name: str, previous: Remote | None = None) -> Remote:
    """If `url` is empty or a local path, return `previous`, or else name the repository after `directory_name`."""
    url = _REMOTE_HELPER_PREFIX.sub("", url)
    match = _URL.fullmatch(url) or _SCP_URL.fullmatch(url)
    path = _ROUTING_SEGMENT.sub("", unquote(match["path"]).strip("/").removesuffix(".git")) if match else ""
    if not match or not path:
        return previous or Remote(_normalize_repo_name(directory_name.removesuffix(".git") or directory_name))
    repo = _normalize_repo_name(path)
    host = match["host"].lower().removeprefix("ssh.").removeprefix("www.")
    web_path = "/_git/".join(path.rsplit("/", 1)) if host == "dev.azure.com" else path
    for host_pattern, commit_route, pull_route in _WEB_ROUTES:
        if host_pattern.fullmatch(host):
            base_url = f"https://{host}/{quote(web_path)}"
            return Remote(repo, f"{base_url}/{commit_route}/", f"{base_url}/{pull_route}/")
    return Remote(repo)


def _normalize_repo_name(name: str) -> str:
    """Convert to lower case, and replace the characters that are separators in item ids."""
    return re.sub(r"[#!@]", "-", name.lower())
