"""A fake OpenAI-compatible server with deterministic answers and fault injection.

It serves chat completions, files and batches under `/v1`, and its counters at `/stats`.
"""

import json
import threading
import time
from collections import Counter, deque
from contextlib import suppress

from materialize_pipeline_tests.fakes.http import DISCONNECT, HttpFake, HttpResponse
from materialize_pipeline_tests.fakes.llm_answers import COMPLETION_FAULTS, build_completion, parse_units
from materialize_pipeline_tests.fakes.llm_batches import FakeBatchApi
from materialize_pipeline_tests.fakes.llm_errors import ERRORS, build_error_response, validate_request
from materialize_pipeline_tests.support.polling import wait_until

FAULTS = (*ERRORS, *COMPLETION_FAULTS, "timeout", "dropped")
HANG_SECONDS = 600


class LlmServer(HttpFake):
    """Fault injection, by the names in `FAULTS`:

        inject(fault, count)    applies to the next `count` requests
        outage = fault          applies to every request until it is reset to None
        faults_by_text          applies to requests whose evidence contains a key; an answer fault affects that unit
        hold_after = n          after `n` requests, later ones block unbilled until `release()`; see `held_count`
        max_concurrency = n     requests above `n` in flight get a 429
        api_key = key           any other key gets a 401

    `received_count` counts all chat requests. The other counters include only billed requests.
    """

    def __init__(self, latency=0.0, port=0):
        super().__init__(port)
        self.url = f"{self.origin}/v1"
        self.latency = latency
        self.outage = self.hold_after = self.max_concurrency = self.api_key = None
        self.faults_by_text = {}
        self.responds_to_probes = True
        self.retry_after = 0.01
        """The `Retry-After` header of 429 and 5xx responses. None omits it."""
        self.bodies = deque(maxlen=1000)
        """The bodies of the latest chat requests."""
        self.held_count = self.in_flight_count = 0
        self.batch_api = FakeBatchApi(self._create_completion)
        self._injected_faults = deque()
        self._condition = threading.Condition()
        self._closed = threading.Event()
        self.reset()

    def __exit__(self, *exception_info):
        self._closed.set()
        self.release()
        super().__exit__(*exception_info)

    def reset(self):
        """Zero the counters."""
        self.received_count = self.billed_request_count = self.billed_unit_count = self.peak_concurrency = (
            self._admitted_count
        ) = 0
        self.input_tokens = self.output_tokens = self.characters = self.evidence_characters = 0
        self.counts_by_evidence = Counter()
        self.bodies.clear()

    def inject(self, fault, count=1):
        assert fault in FAULTS, fault
        self._injected_faults.extend([fault] * count)

    def release(self):
        """Stop holding requests. Those already held are disconnected, unbilled."""
        with self._condition:
            self.hold_after = None
            self._condition.notify_all()

    def wait_until_held(self, request_count=1, timeout=60):
        wait_until(lambda: self.held_count >= request_count, timeout)

    def handle(self, request):
        response = self._route_request(request)
        if response is not DISCONNECT:
            response.headers["Content-Type"] = "application/json"
            if response.status >= 429 and self.retry_after is not None:
                response.headers["Retry-After"] = self.retry_after
        return response

    def _route_request(self, request):
        api_key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._closed.is_set():
            return DISCONNECT
        if request.path in ("/stats", "/v1/stats"):
            return HttpResponse(self._get_stats())
        if self.api_key not in (None, api_key):
            return build_error_response("bad_key", f"Incorrect API key provided: {api_key}.")
        if request.path == "/v1/chat/completions":
            return self._handle_chat_request(request.body)
        if self.outage == "timeout" or not self.responds_to_probes:
            self._closed.wait(HANG_SECONDS)
            return DISCONNECT
        if request.path == "/v1/models":
            return HttpResponse({"object": "list", "data": [{"id": "stand-in", "object": "model"}]})
        return self.batch_api.handle(request)

    def _get_stats(self):
        names = ["input_tokens", "output_tokens", "characters", "evidence_characters", "peak_concurrency"]
        with self._condition:
            return {name: getattr(self, name) for name in names} | {
                "received": self.received_count,
                "requests": self.billed_request_count,
                "units": self.billed_unit_count,
                "held": self.held_count,
                "distinct_units": len(self.counts_by_evidence),
                "most_asked": max(self.counts_by_evidence.values(), default=0),
            }

    def _handle_chat_request(self, body):
        with self._condition:
            self.received_count += 1
            self.bodies.append(body)
            if self.max_concurrency is not None and self.in_flight_count >= self.max_concurrency:
                return build_error_response("rate_limit")
            if self.hold_after is not None and self._admitted_count >= self.hold_after:
                self.held_count += 1
                self._condition.wait_for(lambda: self.hold_after is None)
                self.held_count -= 1
                return DISCONNECT
            self._admitted_count += 1
            self.in_flight_count += 1
            self.peak_concurrency = max(self.peak_concurrency, self.in_flight_count)
        try:
            time.sleep(self.latency)
            return self._create_completion(body)
        finally:
            with self._condition:
                self.in_flight_count -= 1

    def _create_completion(self, body):
        request = json.loads(body)
        if error_response := validate_request(request):
            return error_response
        units = parse_units(request)
        fault, unit_index = self._select_fault(units)
        if fault == "timeout":
            self._closed.wait(HANG_SECONDS)
        if fault in ("timeout", "dropped"):
            return DISCONNECT
        if fault in ERRORS:
            return build_error_response(fault)
        completion = build_completion(request, units, fault, unit_index)
        with self._condition:
            self.billed_request_count += 1
            self.billed_unit_count += len(units)
            self.counts_by_evidence.update(unit.text for unit in units)
            self.input_tokens += completion["usage"]["prompt_tokens"]
            self.output_tokens += completion["usage"]["completion_tokens"]
            self.characters += len(body.decode()) + len(completion["choices"][0]["message"]["content"] or "")
            self.evidence_characters += sum(unit.character_count for unit in units)
        return HttpResponse(completion)

    def _select_fault(self, units):
        """Return the fault or None, and the index of the unit that it affects."""
        for text, fault in self.faults_by_text.items():
            for unit_index, unit in enumerate(units):
                if text in unit.text:
                    return fault, unit_index
        with suppress(IndexError):
            return self._injected_faults.popleft(), 0
        return self.outage, 0
