"""The fake LLM server's error responses and request validation."""

import re

from materialize_pipeline_tests.fakes.http import HttpResponse

ERRORS = {
    "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for requests."),
    "server_error": (500, None, "The server had an error while processing your request."),
    "unavailable": (503, None, "The engine is currently overloaded."),
    "bad_key": (401, "invalid_api_key", "Incorrect API key provided."),
    "unknown_model": (404, "model_not_found", "The model does not exist or you do not have access to it."),
    "quota": (429, "insufficient_quota", "You exceeded your current quota, please check your plan."),
    "context_length": (400, "context_length_exceeded", "This model's maximum context length was exceeded."),
    "content_filter": (400, "content_filter", "The prompt was filtered."),
    "unsupported": (400, "unsupported_value", "Unsupported value: 'temperature' is not supported with this model."),
}


def build_error_response(fault, message=None):
    status, code, default_message = ERRORS[fault]
    error = {"message": message or default_message, "type": code or "server_error", "code": code}
    return HttpResponse({"error": error}, status)


def validate_request(request):
    """Return OpenAI's error for an unsupported parameter or a schema outside its strict subset, or None."""
    if "temperature" in request and re.match(r"o\d|gpt-5", request["model"]):
        return build_error_response("unsupported")
    json_schema = request["response_format"]["json_schema"]
    schema = json_schema["schema"]
    if not (json_schema["strict"] and schema["type"] == "object" and _is_strict(schema)):
        error = {"message": "Invalid schema for response_format.", "param": "response_format"}
        return HttpResponse({"error": error}, 400)
    return None


def _is_strict(schema):
    if schema["type"] == "object":
        is_closed = schema["additionalProperties"] is False and schema["required"] == list(schema["properties"])
        return is_closed and all(map(_is_strict, schema["properties"].values()))
    is_supported = schema.keys() <= {"type", "enum", "items", "minItems", "maxItems", "minimum", "maximum"}
    return is_supported and (schema["type"] != "array" or _is_strict(schema["items"]))
