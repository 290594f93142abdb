"""The HTTP server and request handler that all stand-ins are built on."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class HttpRequest:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class HttpResponse:
    body: object = None
    """Bytes are sent unchanged, anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


DISCONNECT = HttpResponse(status=0)
"""Closes the connection without a response."""


class HttpFake:
    """Serves on loopback while its context is open. A subclass implements `handle`."""

    def __init__(self, port=0):
        self._http_server = _Server(("127.0.0.1", port), _Handler)
        self._http_server.fake = self
        self.port = self._http_server.server_port
        self.origin = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http_server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http_server.shutdown()
        self._http_server.server_close()

    def handle(self, request):
        """Return the `HttpResponse` to an `HttpRequest`. Each connection has its own thread."""
        raise NotImplementedError


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with suppress(ConnectionError):  # The client was killed.
            super().handle()

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_GET(self):
        content_length = int(self.headers.get("Content-Length", 0))
        request = HttpRequest(self.command, self.path, self.headers, self.rfile.read(content_length))
        response = self.server.fake.handle(request) if len(request.body) == content_length else DISCONNECT
        if response is DISCONNECT:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response_only(response.status)
        for name, value in ({"Content-Length": len(body)} | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
