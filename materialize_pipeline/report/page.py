"""The report as one HTML file. User-supplied text is only in the base64-encoded dataset, never in markup."""

import base64
import gzip
import hashlib
from pathlib import Path
from string import Template

import msgspec
from msgspec.structs import replace

from materialize_pipeline.analytics.dataset import Dataset
from materialize_pipeline.text import format_count

MAX_DATA_BYTES = 14_000_000
ASSETS_DIRECTORY = Path(__file__).with_name("assets")
SCRIPTS = (
    "data.js",
    "aggregation.js",
    "formatting.js",
    "elements.js",
    "drawer.js",
    "timeline.js",
    "changes.js",
    "mix.js",
    "breakdowns.js",
    "trust.js",
    "main.js",
)
"""Concatenated in this order into one module."""


def fit_dataset(dataset: Dataset) -> tuple[Dataset, str]:
    """Halve `names` and `details` until the encoding fits `MAX_DATA_BYTES`. Return the dataset and its encoding."""
    while len(encoded_dataset := _encode_dataset(dataset)) > MAX_DATA_BYTES and dataset.names:
        details = dataset.details[: len(dataset.details) // 2]
        dataset = replace(dataset, details=details, names=dataset.names[: len(dataset.names) // 2])
    return dataset, encoded_dataset


def render_page(encoded_dataset: str) -> str:
    style, library = _read_asset("page.css"), _read_asset("vendor/chart.umd.min.js")
    script = "\n".join(map(_read_asset, SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_build_hash_source(library)} {_build_hash_source(script)}; "
        f"style-src {_build_hash_source(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return Template(_read_asset("page.html")).substitute(
        policy=policy,
        style=style,
        library=library,
        script=script,
        data=encoded_dataset,
        license=_read_asset("vendor/LICENSE.md"),
    )


def describe_page(dataset: Dataset, file_name: str, byte_count: int) -> list[str]:
    """Return the lines that `report` prints about the file that it wrote."""
    lines = [f"Wrote {file_name} ({byte_count / 1e6:.1f} MB)."]
    if len(dataset.details) < len(dataset.units):
        lines.append(
            f"It counts all {format_count(len(dataset.units), 'unit')}, and has titles for {len(dataset.names):,}, "
            f"and quotes and items for {len(dataset.details):,}. Narrow it for more."
        )
    return lines


def _encode_dataset(dataset: Dataset) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(dataset), compresslevel=2, mtime=0)).decode()


def _read_asset(name: str) -> str:
    return (ASSETS_DIRECTORY / name).read_text(encoding="utf-8")


def _build_hash_source(inline_text: str) -> str:
    """Return the Content-Security-Policy source expression that allows exactly `inline_text`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline_text.encode()).digest()).decode()}'"
