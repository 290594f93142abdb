"""Refuses the requests that another site's page makes to the UI, which has no login and can spend the LLM budget."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from materialize_pipeline.text import quote_value

LOOPBACK_HOSTS = frozenset({"127.0.0.1", "localhost", "::1"})


class HostCheckMiddleware:
    """The Host check stops DNS rebinding, and the other checks stop cross-site requests. WebSockets are included."""

    def __init__(self, app: ASGIApp, allowed_hosts: Iterable[str]) -> None:
        self._app, self._allowed_hosts = app, set(map(_parse_hostname, allowed_hosts)) - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (problem := self._find_problem(scope)):
            message = f"Refused: {problem}. Behind a proxy, add its host name to `allowed_hosts` under [dagster].\n"
            app = PlainTextResponse(message, 403) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)

    def _find_problem(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if _parse_hostname(host) not in LOOPBACK_HOSTS | self._allowed_hosts:
            return f"Host {quote_value(host)} is not allowed"
        if origin is not None:
            # Another port of this machine is another origin. A proxy can rewrite Host, but not Origin.
            is_allowed = origin.partition("://")[2] == host or _parse_hostname(origin) in self._allowed_hosts
            return None if is_allowed else f"Origin {quote_value(origin)} is not allowed"
        # A GET has no Origin, and /graphql executes its query string. Other sites may only link to a page.
        is_page_link = headers.get("sec-fetch-dest") == "document" and not scope["path"].startswith("/graphql")
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_page_link:
            return "another site made this request"
        return None


def _parse_hostname(address: str) -> str:
    """Return the lower-case host name of a URL or of `host:port`, or "" if it is malformed."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
