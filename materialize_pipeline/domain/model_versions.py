"""Model versions, such as `gpt-5-mini@1a2b3c4d`: a categorizer's name, and a hash of what determines its answers."""

import hashlib

import msgspec

LOCAL_MODEL = "local"
"""The model name of the local categorizer."""


def build_model_version(name: str, configuration: object) -> str:
    return f"{name}@{hashlib.sha256(msgspec.json.encode(configuration)).hexdigest()[:8]}"


def get_model_name(model_version: str) -> str:
    return model_version.rpartition("@")[0]


def is_local_version(model_version: str) -> bool:
    return model_version.startswith(f"{LOCAL_MODEL}@")
