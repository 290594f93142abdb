import pytest

from materialize_pipeline.orchestration.host_check import HostCheckMiddleware

LOCAL = "127.0.0.1:3000"


async def send_request(scope_type, path, headers):
    """Return "accepted", or the first message of the refusal."""
    messages = []

    async def send(message):
        messages.append(message)

    async def accept(scope, receive, send):
        await send("accepted")

    encoded_headers = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": scope_type, "path": path, "headers": encoded_headers}
    await HostCheckMiddleware(accept, ["Effort.example.org"])(scope, None, send)
    return messages[0]


@pytest.mark.parametrize("scope_type", ["http", "websocket"])
@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/graphql", {"host": LOCAL}),
        ("/graphql", {"host": "[::1]:3000"}),
        ("/graphql", {"host": "localhost:8000", "origin": "http://localhost:8000"}),
        ("/graphql", {"host": "effort.example.org", "origin": "https://effort.example.org"}),
        ("/graphql", {"host": LOCAL, "origin": "https://effort.example.org:8443"}),
        ("/runs", {"host": LOCAL, "sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}),
    ],
)
async def test_own_pages_tunnels_proxies_and_links_are_accepted(scope_type, path, headers):
    assert await send_request(scope_type, path, headers) == "accepted"


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"host": "["},
        {"host": "other.example:3000", "origin": "http://other.example:3000"},
        {"host": "effort.example.org.other.example"},
        {"host": LOCAL, "origin": "https://other.example"},
        {"host": LOCAL, "origin": "http://127.0.0.1:8000"},
        {"host": LOCAL, "origin": "null"},
        {"host": LOCAL, "sec_fetch_site": "cross-site", "sec_fetch_dest": "image"},
        {"host": LOCAL, "sec_fetch_site": "same-site", "sec_fetch_dest": "document"},
    ],
)
async def test_other_sites_are_refused(headers):
    assert (await send_request("http", "/graphql", headers))["status"] == 403
    assert (await send_request("websocket", "/graphql", headers))["type"] == "websocket.close"
