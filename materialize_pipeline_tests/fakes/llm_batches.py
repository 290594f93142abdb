"""The files and batches endpoints of the fake LLM server."""

import itertools
import json
import threading
import time
from collections import deque
from email import message_from_bytes
from urllib.parse import parse_qs, urlsplit

from materialize_pipeline_tests.fakes.http import DISCONNECT, HttpResponse


class FakeBatchApi:
    """Executes a batch when it is first polled, unless `paused` is set."""

    def __init__(self, create_completion):
        self.files, self.batches = {}, {}
        self.final_statuses = deque()
        """Replaces "completed" for the next batches. "expired" and "cancelled" execute half of the requests."""
        self.is_paused = False
        self.poll_count = 0
        self.lost_creation_count = 0
        """The number of batches to create and then disconnect without a response."""
        self.max_requests, self.max_bytes = 50_000, 200_000_000
        self.max_enqueued_requests = None
        """A batch fails if it raises the request count of all open batches above this."""
        self.page_size = 100
        self._create_completion, self._ids, self._lock = create_completion, itertools.count(1), threading.Lock()

    def handle(self, request):
        url = urlsplit(request.path)
        with self._lock:
            match request.method, url.path.split("/")[1:]:
                case "POST", ["v1", "files"]:
                    file_id = self._store_file(_parse_uploaded_file(request))
                    return HttpResponse({"id": file_id, "object": "file", "purpose": "batch"})
                case "GET", ["v1", "files", file_id, "content"] if file_id in self.files:
                    return HttpResponse(self.files[file_id])
                case "DELETE", ["v1", "files", file_id] if file_id in self.files:
                    del self.files[file_id]
                    return HttpResponse({"id": file_id, "object": "file", "deleted": True})
                case "POST", ["v1", "batches"]:
                    return self._create_batch(json.loads(request.body))
                case "GET", ["v1", "batches"]:
                    return HttpResponse(self._list_batches(parse_qs(url.query).get("after", [None])[0]))
                case "GET", ["v1", "batches", batch_id] if batch_id in self.batches:
                    return HttpResponse(self._poll_batch(self.batches[batch_id]))
        return HttpResponse({"error": {"message": "Not found.", "code": None}}, 404)

    def _store_file(self, content):
        file_id = f"file-{next(self._ids)}"
        self.files[file_id] = content
        return file_id

    def _create_batch(self, parameters):
        if parameters["input_file_id"] not in self.files:
            return HttpResponse({"error": {"message": "No such file.", "param": "input_file_id"}}, 400)
        content = self.files[parameters["input_file_id"]]
        request_count = content.count(b"\n")
        open_batches = [batch for batch in self.batches.values() if batch["status"] == "in_progress"]
        enqueued_count = request_count + sum(batch["request_counts"]["total"] for batch in open_batches)
        batch = parameters | {"id": f"batch_{next(self._ids)}", "object": "batch", "status": "in_progress"}
        batch |= {"created_at": int(time.time()), "request_counts": {"total": request_count}}
        if request_count > self.max_requests or len(content) > self.max_bytes:
            _fail_batch(batch, "too_large", "The batch is above the limit.")
        elif self.max_enqueued_requests is not None and enqueued_count > self.max_enqueued_requests:
            _fail_batch(batch, "token_limit_exceeded", "Enqueued token limit reached.")
        self.batches[batch["id"]] = batch
        if self.lost_creation_count:
            self.lost_creation_count -= 1
            return DISCONNECT
        return HttpResponse(batch)

    def _list_batches(self, after_id):
        batch_ids = list(reversed(self.batches))
        batch_ids = batch_ids[batch_ids.index(after_id) + 1 :] if after_id else batch_ids
        page = [self.batches[batch_id] for batch_id in batch_ids[: self.page_size]]
        return {"object": "list", "data": page, "has_more": len(batch_ids) > len(page)}

    def _poll_batch(self, batch):
        self.poll_count += 1
        if batch["status"] == "in_progress" and not self.is_paused:
            batch["status"] = self.final_statuses.popleft() if self.final_statuses else "completed"
            if batch["status"] == "failed":
                _fail_batch(batch, "invalid_request", "The batch could not be validated.")
            else:
                self._execute_batch(batch)
        return batch

    def _execute_batch(self, batch):
        requests = [json.loads(line) for line in self.files[batch["input_file_id"]].splitlines()]
        executed_count = len(requests) if batch["status"] == "completed" else len(requests) // 2
        lines_by_file = {"output_file_id": [], "error_file_id": []}
        for index, request in enumerate(requests):
            result, status = {"custom_id": request["custom_id"], "response": None, "error": None}, None
            if index < executed_count:
                response = self._create_completion(json.dumps(request["body"], separators=(",", ":")).encode())
                status = response.status
                result["response"] = {"status_code": status, "body": response.body}
            else:
                result["error"] = {"code": f"batch_{batch['status']}", "message": "The request was not executed."}
            lines_by_file["output_file_id" if status == 200 else "error_file_id"].append(json.dumps(result) + "\n")
        # Reversed, because the API does not guarantee the order of results.
        batch |= {
            key: self._store_file("".join(reversed(lines)).encode()) for key, lines in lines_by_file.items() if lines
        }


def _parse_uploaded_file(request):
    header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(header + request.body).get_payload()
    return next(part for part in parts if part.get_filename()).get_payload(decode=True)


def _fail_batch(batch, code, message):
    batch |= {"status": "failed", "errors": {"data": [{"code": code, "message": message}]}}
