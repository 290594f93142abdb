"""Bucket ids: `<step>:<digest of the step's configuration and a key>`."""

import hashlib
import json
from collections.abc import Callable
from functools import partial

import msgspec

from materialize_pipeline.cache.errors import CacheInputError

MAX_STEP_CHARACTERS = 200
MAX_BUCKET_CHARACTERS = 300

_encode_canonical_json = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), default=partial(msgspec.to_builtins, order="deterministic")
).encode


def bucket_id(step: str, config: object, key: str = "") -> str:
    """Return the id of the bucket for the output of `step` with `config`. `key` identifies one input, if any."""
    return make_bucket_id_factory(step, config)(key)


def make_bucket_id_factory(step: str, config: object) -> Callable[[str], str]:
    """Return `bucket_id` as a function of `key`, so that `config` is serialized once for many keys."""
    validate_step(step)
    try:
        config_digest = hashlib.sha256(_encode_canonical_json(config).encode()).digest()
    except (TypeError, ValueError, RecursionError) as error:
        raise CacheInputError(f"config of step {step!r} is not JSON-serializable: {error}.") from None

    def build_bucket_id(key: str) -> str:
        return f"{step}:{compute_digest(config_digest + encode_text(key))}"

    return build_bucket_id


def get_step_name(bucket: str) -> str:
    return bucket.rpartition(":")[0] or bucket


def compute_digest(data: bytes) -> str:
    """Return the first 128 bits of the SHA-256 hash in hexadecimal, which Postgres stores as a uuid."""
    return hashlib.sha256(data).hexdigest()[:32]


def encode_text(text: str) -> bytes:
    """Encode `text` as UTF-8, preserving lone surrogates."""
    if not isinstance(text, str):
        raise CacheInputError(f"A key or id must be a str, got {type(text).__name__}.")
    return text.encode("utf-8", "surrogatepass")


def validate_step(step: str) -> str:
    return _validate_name(step, "step", MAX_STEP_CHARACTERS)


def validate_bucket(bucket: str) -> str:
    return _validate_name(bucket, "bucket (an id from bucket_id())", MAX_BUCKET_CHARACTERS)


def _validate_name(name: str, parameter: str, max_characters: int) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= max_characters and name.isprintable()):
        raise CacheInputError(f"{parameter} must be a str of 1 to {max_characters} printable characters.")
    return name
