"""Fits the effort model to logged hours, and validates it by leaving one repository out.

python -m materialize_pipeline_tests.benchmarks.effort_fit HOURS.csv OWNER/NAME=CLONE...

HOURS.csv has the columns `key`, `repository`, `type` and `hours`. Only the commits that name those keys are read.
"""

import csv
import os
import sys
from collections import defaultdict
from itertools import product
from operator import attrgetter
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

from msgspec.structs import replace

from materialize_pipeline.domain.ids import TRACKER_KEY_PATTERN
from materialize_pipeline.domain.items import Item
from materialize_pipeline.effort.metrics import compute_mix_error, compute_rank_correlation
from materialize_pipeline.effort.model import DEFAULT_MODEL, HOURS_PER_DAY
from materialize_pipeline.effort.tickets import measure_tickets
from materialize_pipeline.graph.node import build_node
from materialize_pipeline.settings import GraphSettings, Settings
from materialize_pipeline.sources.git.blob_reader import open_blob_reader
from materialize_pipeline.sources.git.cursor import GitCursor
from materialize_pipeline.sources.git.isolated_repository import open_isolated_repository
from materialize_pipeline.sources.git.item_reader import ItemReader
from materialize_pipeline.sources.git.repository import UserRepository
from materialize_pipeline.sources.git.topology import read_revisions

SETTINGS = GraphSettings()
PARAMETER_GRID = {
    "exponent": (0.5, 0.6, 0.7, 0.8),
    "deleted_line_weight": (0.1, 0.3, 1),
    "base_size": (2, 5, 20),
    "max_size": (3000, 5000, 10_000),
}


class Score(NamedTuple):
    ticket_count: int
    rank_correlation: float
    mix_error: float
    total_ratio: float
    """The measure's total, in hours, divided by the logged hours."""


class Project:
    def __init__(self, repo, clone_directory, rows):
        self.repo = repo
        self.hours_by_key = {row["key"]: float(row["hours"]) for row in rows}
        items = [Item(id=row["key"], kind="issue", type=row["type"]) for row in rows]
        items += read_commits(clone_directory, self.hours_by_key.keys())
        self.nodes = [build_node(item, SETTINGS) for item in items]

    def compute_score(self, model=DEFAULT_MODEL, measure="estimated_days"):
        tickets = measure_tickets(self.nodes, SETTINGS, self.hours_by_key, model)
        values = list(map(attrgetter(measure), tickets))
        hours, types = [ticket.logged_hours for ticket in tickets], [ticket.type for ticket in tickets]
        return Score(
            len(tickets),
            compute_rank_correlation(values, hours),
            compute_mix_error(values, hours, types),
            sum(values) * HOURS_PER_DAY / sum(hours),
        )


def read_commits(clone_directory, keys):
    """Return the commits that name `keys`, cleaned as in a sync."""
    user_repository = UserRepository(clone_directory, Settings(), ())
    state = user_repository.read_state(GitCursor())
    tip, metadata = state.selection.sha, state.metadata
    with (
        open_isolated_repository(user_repository.git_directory, tip, metadata, os.environ) as repository,
        open_blob_reader(repository.git) as blobs,
    ):
        shas = []
        for record in repository.git.stream(
            "log", "-z", "--no-merges", "--topo-order", "--reverse", "--format=%H%n%B", tip
        ):
            sha, _, message = record.decode(errors="replace").partition("\n")
            if not keys.isdisjoint(TRACKER_KEY_PATTERN.findall(message.upper())):
                shas.append(sha)
        reader = ItemReader(repository, blobs, metadata.remote, read_revisions(repository, tip))
        return reader.build_commit_items(list(reader.iter_log_entries(shas, set())))


def average_scores(scores):
    """Weight the correlation and the mix error by tickets. The ratio is the unweighted geometric mean."""
    ticket_counts, correlations, mix_errors, ratios = zip(*scores, strict=True)
    return Score(
        sum(ticket_counts), fmean(correlations, ticket_counts), fmean(mix_errors, ticket_counts), geometric_mean(ratios)
    )


def fit_model(scores_by_model, repos):
    """Return the model with the highest correlation minus mix error on `repos`, and the factor that fits its level."""
    averages = {model: average_scores([scores[repo] for repo in repos]) for model, scores in scores_by_model.items()}
    model = max(averages, key=lambda model: averages[model].rank_correlation - averages[model].mix_error)
    return model, 1 / averages[model].total_ratio


def print_scores(title, scores_by_repo):
    print(title)
    for name, score in (*scores_by_repo.items(), ("mean", average_scores(scores_by_repo.values()))):
        print(
            f"  {name:40} {score.ticket_count:4} tickets  rank correlation {score.rank_correlation:.3f}  "
            f"mix error {score.mix_error:.3f}  ratio of totals {score.total_ratio:.2f}"
        )


def main(hours_file, *clone_arguments):
    rows_by_repo = defaultdict(list)
    with Path(hours_file).open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            rows_by_repo[row["repository"]].append(row)
    clones = dict(argument.split("=", 1) for argument in clone_arguments)
    projects = [Project(repo, Path(directory), rows_by_repo[repo]) for repo, directory in clones.items()]
    for measure in ("active_days", "lines", "estimated_days"):
        print_scores(measure, {project.repo: project.compute_score(measure=measure) for project in projects})

    models = [
        replace(DEFAULT_MODEL, **dict(zip(PARAMETER_GRID, values, strict=True)))
        for values in product(*PARAMETER_GRID.values())
    ]
    scores_by_model = {model: {project.repo: project.compute_score(model) for project in projects} for model in models}
    held_out_scores = {}
    for project in projects:
        model, factor = fit_model(scores_by_model, clones.keys() - {project.repo})
        model = replace(model, coefficient=model.coefficient * factor)
        print(f"without {project.repo}: {model}")
        held_out_scores[project.repo] = project.compute_score(model)
    print_scores("leaving one repository out", held_out_scores)
    model, factor = fit_model(scores_by_model, clones.keys())
    print(f"on all repositories: {replace(model, coefficient=model.coefficient * factor)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
