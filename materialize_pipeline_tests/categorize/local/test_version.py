"""The local categorizer's model version."""

import subprocess
import sys

import numpy as np

from materialize_pipeline.categorize.local import version
from materialize_pipeline.categorize.local.version import WEIGHTS_FILE, get_local_version
from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY
from materialize_pipeline.settings import LocalSettings, Settings
from materialize_pipeline_tests.support.local_categorizer import (
    CUSTOM_MAPPING,
    CUSTOM_TAXONOMY,
)


def test_version_equals_that_of_release_0_1_0():
    """Stored answers are keyed by this version. If it changes, every unit is recategorized."""
    assert get_local_version(Settings(), "") == "local@9eaa7238"


def test_version_changes_with_adaptation_mapping_code_and_weights(monkeypatch, tmp_path):
    versions = [get_local_version(Settings(), ""), get_local_version(Settings(), "adapted")]
    for mapping in (CUSTOM_MAPPING, CUSTOM_MAPPING | {"risk": "other"}):
        versions.append(get_local_version(Settings(taxonomy=CUSTOM_TAXONOMY, local=LocalSettings(mapping=mapping)), ""))
    assert get_local_version(Settings(concurrency=3), "") == versions[0]
    monkeypatch.setattr(version, "CODE_VERSION", 0)
    versions.append(get_local_version(Settings(), ""))
    monkeypatch.setattr(version, "WEIGHTS_FILE", tmp_path / "weights.npz")
    for weight in (1, 2):
        np.savez(tmp_path / "weights.npz", weights=[weight])
        versions.append(get_local_version(Settings(), ""))
    assert len(set(versions)) == len(versions)


def test_default_taxonomy_digest_equals_that_of_release_0_1_0():
    assert DEFAULT_TAXONOMY.digest == "fc24b550bbad"


def test_weights_file_is_below_5_megabytes():
    assert WEIGHTS_FILE.stat().st_size < 5_000_000


def test_version_and_adaptation_load_without_numpy():
    modules = "materialize_pipeline.categorize.local.version, materialize_pipeline.categorize.local.adaptation"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True)
