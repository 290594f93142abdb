"""Times each file reader at two sizes: `python -m materialize_pipeline_tests.benchmarks.readers`.

The baseline is the standard library's parser on the same file, which validates nothing and builds no item.
"""

import csv
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path

import msgspec

from materialize_pipeline.settings import Settings
from materialize_pipeline.sources.contract import SyncState
from materialize_pipeline.sources.files import FileSource
from materialize_pipeline_tests.benchmarks.process_usage import get_peak_megabytes, measure_cpu_seconds
from materialize_pipeline_tests.support.workload import generate_unit_records, write_workload

UNIT_COUNTS = 1_000, 10_000
CUSTOM_FIELD_COUNT = 90
REPEAT_COUNT = 3


def generate_records(unit_count, kind):
    return (record for index in range(unit_count) for record in generate_unit_records(index) if record["kind"] == kind)


def write_jira_csv(path, unit_count):
    header = ["Summary", "Issue key", "Issue Type", "Status", "Created", "Updated", "Resolved", "Description"]
    header += ["Labels", "Labels", *(f"Custom field ({index})" for index in range(CUSTOM_FIELD_COUNT))]
    custom_values = ["0"] * CUSTOM_FIELD_COUNT
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for issue in generate_records(unit_count, "issue"):
            dates = [(issue["created_at"] + timedelta(days)).strftime("%d/%b/%y %I:%M %p") for days in range(3)]
            labels = [*issue["labels"], "", ""][:2]
            writer.writerow(
                [issue["title"], issue["id"], "Bug", "Done", *dates, issue["body"], *labels, *custom_values]
            )


def write_jira_json(path, unit_count):
    def build_entry(issue):
        paragraphs = [
            {"type": "paragraph", "content": [{"type": "text", "text": sentence}]}
            for sentence in issue["body"].split(". ")
        ]
        fields = {"summary": issue["title"], "description": {"type": "doc", "content": paragraphs}}
        fields |= {"created": issue["created_at"], "resolutiondate": issue["closed_at"], "labels": issue["labels"]}
        fields |= {f"customfield_{10_000 + index}": None for index in range(CUSTOM_FIELD_COUNT)}
        return {"key": issue["id"], "fields": fields}

    path.write_bytes(msgspec.json.encode({"issues": list(map(build_entry, generate_records(unit_count, "issue")))}))


def write_gh_json(path, unit_count):
    def build_entry(pull_request):
        return select_common_fields(pull_request) | {
            "url": build_url(pull_request),
            "commits": [{"oid": sha} for sha in pull_request["commits"]],
            "author": {"login": "ann"},
            "createdAt": pull_request["created_at"],
            "mergedAt": pull_request["merged_at"],
        }

    path.write_bytes(msgspec.json.encode(list(map(build_entry, generate_records(unit_count, "pr")))))


def write_rest_json(path, unit_count):
    def build_entry(pull_request):
        url = build_url(pull_request)
        return select_common_fields(pull_request) | {
            "created_at": pull_request["created_at"],
            "merged_at": pull_request["merged_at"],
            "html_url": url,
            "user": {"login": "ann"},
            "head": {"ref": "topic", "repo": {f"url_{index}": url for index in range(80)}},
        }

    path.write_bytes(msgspec.json.encode(list(map(build_entry, generate_records(unit_count, "pr")))))


def build_url(pull_request):
    return f"https://github.example/{pull_request['repo']}/pull/{pull_request['number']}"


def select_common_fields(pull_request):
    return {name: pull_request[name] for name in ("number", "title", "body")}


FORMATS = {
    "records": (write_workload, lambda file: sum(1 for _ in map(json.loads, file))),
    "Jira CSV": (write_jira_csv, lambda file: sum(1 for _ in csv.reader(file))),
    "Jira JSON": (write_jira_json, json.load),
    "gh JSON": (write_gh_json, json.load),
    "REST JSON": (write_rest_json, json.load),
}
"""Each format's writer and baseline parser."""


def count_items(path):
    (batch,) = FileSource(path, Settings()).read(SyncState("", set, set))
    return sum(1 for _ in batch.items)


def parse_with_baseline(format_name, path):
    _, parse_file = FORMATS[format_name]
    with path.open(encoding="utf-8", newline="") as file:
        parse_file(file)


def measure_min_cpu_seconds(function, *arguments):
    return min(measure_cpu_seconds(function, *arguments)[1] for _ in range(REPEAT_COUNT))


def measure_reader(format_name, path):
    item_count, cpu_seconds = count_items(path), measure_min_cpu_seconds(count_items, path)
    peak_megabytes = get_peak_megabytes()
    return item_count, cpu_seconds, peak_megabytes, measure_min_cpu_seconds(parse_with_baseline, format_name, path)


def main():
    print(f"{'format':10} {'items':>7} {'file MB':>8} {'CPU s':>7} {'growth':>7} {'peak MB':>8} {'baseline s':>11}")
    # One process per task, because peak memory is measured per process.
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(directory, "export")
        for format_name, (write_file, _) in FORMATS.items():
            smallest_file_seconds = None
            for unit_count in UNIT_COUNTS:
                pool.submit(write_file, path, unit_count).result()
                result = pool.submit(measure_reader, format_name, path).result()
                item_count, cpu_seconds, peak_megabytes, baseline_seconds = result
                smallest_file_seconds = smallest_file_seconds or cpu_seconds
                print(
                    f"{format_name:10} {item_count:7} {path.stat().st_size / 1e6:8.1f} {cpu_seconds:7.3f} "
                    f"{cpu_seconds / smallest_file_seconds:6.1f}x {peak_megabytes:8.0f} {baseline_seconds:11.3f}"
                )


if __name__ == "__main__":
    main()
