"""Measures the local categorizer: its speed, and its accuracy on labelled files, with and without adaptation.

python -m materialize_pipeline_tests.benchmarks.local_model [FILE...]

Give one file for each repository that was held out of training, as written by `local.harvest`.
"""

import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

from materialize_pipeline.categorize.evidence import build_evidence
from materialize_pipeline.categorize.labelled import THEMES_BY_COMMIT_TYPE, LabelledSet, read_rows
from materialize_pipeline.categorize.local.categorizer import LocalCategorizer
from materialize_pipeline.categorize.local.training.adaptation import fit_adaptation
from materialize_pipeline.categorize.metrics import score_results
from materialize_pipeline.domain.items import FileChange, Item
from materialize_pipeline.settings import Settings
from materialize_pipeline_tests.benchmarks.process_usage import measure_cpu_seconds
from materialize_pipeline_tests.support.workload import generate_unit_records

SETTINGS = Settings()
UNIT_COUNT = 10_000
MAX_TRAINING_EXAMPLES = 1000


def build_standard_evidence(unit_index):
    items = [
        Item(
            id=str(record_index),
            kind=record["kind"],
            title=record.get("title") or record["message"],
            body=record.get("body", ""),
            type=record.get("type", ""),
            labels=tuple(record.get("labels", ())),
            files=tuple(FileChange(**file) for file in record.get("files", ())),
        )
        for record_index, record in enumerate(generate_unit_records(unit_index))
    ]
    return build_evidence(items)[0]


def measure_speed(label, all_evidence):
    _, cpu_seconds = measure_cpu_seconds(LocalCategorizer(SETTINGS).categorize, all_evidence)
    print(f"{label}: {len(all_evidence) / cpu_seconds:,.0f} units per CPU second")


def compute_scores(rows, adaptation=""):
    labelled_set = LabelledSet(
        [row.to_evidence() for row in rows], [{THEMES_BY_COMMIT_TYPE[row.label]: 1} for row in rows]
    )
    scores = score_results(labelled_set, LocalCategorizer(SETTINGS, adaptation).categorize(labelled_set.evidence))
    return scores.accuracy, scores.macro_f1, scores.mix_error, scores.calibration_error


def generate_splits(rows):
    """Yield each split's name, test rows and the adaptation fitted on its training rows. `rows` is newest first."""
    rng, midpoint = random.Random(0), len(rows) // 2
    training_rows = rng.sample(rows[midpoint:], min(MAX_TRAINING_EXAMPLES, midpoint))
    yield "later half", rows[:midpoint], fit_adaptation(training_rows)
    prefixed_rows, unprefixed_rows = [], []
    for row in rows:
        prefix_probability = 0.7 if row.label in ("feat", "fix") else 0.1
        (prefixed_rows if rng.random() < prefix_probability else unprefixed_rows).append(row)
    yield "mostly feat and fix prefixed", unprefixed_rows, fit_adaptation(prefixed_rows[-MAX_TRAINING_EXAMPLES:])


def print_mean_scores(label, score_rows):
    print(f"{label:44}", *(f"{mean(column):11.3f}" for column in zip(*score_rows, strict=True)))


def main(files):
    measure_speed("Standard workload", [build_standard_evidence(index) for index in range(UNIT_COUNT)])
    if not files:
        return
    rows_by_repository = {file.stem: [row for _, row in read_rows(file)] for file in files}
    all_rows = [row for rows in rows_by_repository.values() for row in rows]
    measure_speed("Single commits", [row.to_evidence() for row in all_rows])
    print(f"{'':44}", *(f"{name:>11}" for name in ("accuracy", "macro-F1", "mix error", "calibration")))
    repository_scores, scores_by_split = [], defaultdict(list)
    for repository, rows in rows_by_repository.items():
        repository_scores.append(compute_scores(rows))
        print_mean_scores(f"{repository} ({len(rows):,})", repository_scores[-1:])
        for split_name, test_rows, adaptation in generate_splits(rows):
            scores_by_split[f"{split_name}, as shipped"].append(compute_scores(test_rows))
            scores_by_split[f"{split_name}, adapted"].append(compute_scores(test_rows, adaptation))
    print_mean_scores("mean", repository_scores)
    print_mean_scores("all as one organization", [compute_scores(all_rows)])
    for label, score_rows in scores_by_split.items():
        print_mean_scores(label, score_rows)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
