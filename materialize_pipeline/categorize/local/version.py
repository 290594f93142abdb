"""The local categorizer's model version. Runs in which nothing changed import this, so it must not import NumPy."""

import zipfile
from pathlib import Path

from materialize_pipeline.categorize.local.mapping import build_category_mapping
from materialize_pipeline.domain.model_versions import LOCAL_MODEL, build_model_version
from materialize_pipeline.settings import Settings, get_taxonomy

CODE_VERSION = 2
"""Increment when the same evidence, weights and adaptation would produce a different answer."""

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")


def get_local_version(settings: Settings, adaptation_digest: str) -> str:
    """Hash everything that determines a local answer, except the evidence."""
    with zipfile.ZipFile(WEIGHTS_FILE) as archive:
        checksums = [member.CRC for member in archive.infolist()]  # Read from the ZIP index, without decompressing.
    mapping = build_category_mapping(settings)
    configuration = (CODE_VERSION, checksums, get_taxonomy(settings).digest, mapping, adaptation_digest)
    return build_model_version(LOCAL_MODEL, configuration)
