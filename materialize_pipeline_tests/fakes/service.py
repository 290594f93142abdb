"""The base of the GitHub and Jira stand-ins: a simulated clock, a request log and fault injection."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from materialize_pipeline_tests.fakes.http import DISCONNECT, HttpFake


class ServiceServer(HttpFake):
    """A subclass implements `route`. The requests that it receives have their JSON body decoded."""

    def __init__(self):
        super().__init__()
        self.url = self.origin
        self.now = datetime(2026, 3, 1, tzinfo=UTC)
        self.requests = []
        self.intercept = lambda request: None
        """Called with each request. A response that it returns replaces the normal one."""

    def wait(self, seconds):
        """Advance the simulated clock, and return the new time."""
        self.now += timedelta(seconds=seconds)
        return self.now

    def queue_responses(self, *responses):
        """Return `responses` to the next requests, in order."""
        queue = list(responses)
        self.intercept = lambda request: queue.pop(0) if queue else None

    def list_page_requests(self):
        return [request for request in self.requests if self.is_page(request)]

    def populate(self, entry_count):
        """Create the entries 1 to `entry_count`, and advance the clock by a day."""
        for number in range(1, entry_count + 1):
            self.put(number)
        self.wait(86_400)

    def handle(self, request):
        request = replace(request, body=json.loads(request.body or "{}"))
        self.requests.append(request)
        response = self.intercept(request) or self.route(request)
        if response is DISCONNECT:
            return response
        return replace(response, headers={"Date": format_datetime(self.now, usegmt=True)} | response.headers)

    def put(self, number, **fields):
        """Create or update an entry."""
        raise NotImplementedError

    def is_page(self, request):
        """Whether `request` asks for a page of changed entries."""
        raise NotImplementedError

    def route(self, request):
        raise NotImplementedError
