"""The contents of the report's file, without a browser."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.report import page
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.organization import SETTINGS


def read_embedded_dataset(path):
    encoded_dataset = re.search(r'<script id="data"[^>]*>(.*?)</script>', Path(path).read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(encoded_dataset)))


def test_file_has_only_the_selection_names_no_person_and_keeps_figures_when_truncated(organization, monkeypatch):
    assert "changed since" not in invoke_cli("report").stderr
    complete = read_embedded_dataset("report.html")
    assert len(complete["details"]) == len(complete["units"]) == sum(organization.count_statuses().values())
    for private_text in ("Ann Lee", "Bo Berg", "Cy Chen", "@example.org", "javascript:", str(organization.directory)):
        assert private_text not in json.dumps(complete)

    invoke_cli("report", "--quarter", "2026Q2", "--team", "Payments", "-o", "team.html")
    titles = {title for _, title, _ in read_embedded_dataset("team.html")["names"]}
    assert {"fix: wrong tax rounding", "fix: crash on empty basket"} <= titles
    assert not titles & {"fix: flaky deploy lock", "feat: add gift cards"}

    monkeypatch.setattr(page, "MAX_DATA_BYTES", 2000)
    organization.configure(SETTINGS.replace("risk.security", "compliance"))
    stderr = invoke_cli("report").stderr
    truncated = read_embedded_dataset("report.html")
    assert len(truncated["units"]) == len(complete["units"]) > len(truncated["details"])
    assert f"quotes and items for {len(truncated['details'])}" in stderr and "changed since the last run" in stderr


def test_report_before_the_first_run_is_an_input_error():
    with pytest.raises(InputError, match="nothing to report"):
        invoke_cli("report")
