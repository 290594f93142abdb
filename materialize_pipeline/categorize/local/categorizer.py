"""Categorizes evidence without an LLM: the mix is the weighted mean of the votes of its lines."""

from collections.abc import Sequence
from itertools import accumulate, batched, islice

import numpy as np
from numpy.typing import NDArray

from materialize_pipeline.categorize.local.lexicon import STOP_WORD_STEMS
from materialize_pipeline.categorize.local.mapping import build_category_mapping
from materialize_pipeline.categorize.local.model import LinearModel, apply_softmax, load_shipped_model
from materialize_pipeline.categorize.local.projections import SUBCATEGORIES
from materialize_pipeline.categorize.local.titles import ParsedTitle, parse_titles
from materialize_pipeline.categorize.local.votes import Vote, collect_votes
from materialize_pipeline.domain.answers import Answer, Evidence
from materialize_pipeline.domain.taxonomy import get_theme
from materialize_pipeline.settings import Settings

_BATCH_SIZE = 200
_MIN_SHARE = 0.05
_MAX_CITED_LINES = 3
_MIN_CITED_THEME_SHARE = 0.4

type _MixMatrix = NDArray[np.float64]
"""One row per vote or unit, and one column per category."""

type _UnitVotes = tuple[list[ParsedTitle], list[Vote]]


class LocalCategorizer:
    def __init__(self, settings: Settings, adaptation: str = "") -> None:
        mapping = build_category_mapping(settings)
        self._categories = sorted(set(mapping.values()))
        self._mapping_matrix = np.array(
            [[mapping.get(source) == target for target in self._categories] for source in SUBCATEGORIES], float
        )
        themes = np.array([get_theme(category) for category in self._categories])
        self._same_theme_mask = themes[:, None] == themes
        self._model = load_shipped_model()
        if adaptation:
            self._model += LinearModel.from_base64(adaptation)
        self._informative_stems = self._model.vocabulary - STOP_WORD_STEMS

    def categorize(self, evidence: Sequence[Evidence]) -> list[Answer]:
        """Return one answer per element of `evidence`. No answer depends on the other elements."""
        answers = []
        for batch in batched(evidence, _BATCH_SIZE, strict=False):
            parsed_units = [(unit_evidence.lines, parse_titles(unit_evidence)) for unit_evidence in batch]
            units = [(titles, collect_votes(lines, titles, self._informative_stems)) for lines, titles in parsed_units]
            units_with_votes = [(titles, votes) for titles, votes in units if votes]
            batch_answers = iter(self._aggregate_votes(units_with_votes) if units_with_votes else ())
            answers += [next(batch_answers) if votes else Answer({}) for _, votes in units]
        return answers

    def _aggregate_votes(self, units: list[_UnitVotes]) -> list[Answer]:
        """Return one answer per unit. Every unit must have a vote."""
        vote_counts = [len(votes) for _, votes in units]
        offsets = [0, *accumulate(vote_counts[:-1])]
        weights = np.array([vote.weight for _, votes in units for vote in votes])
        vote_mixes = self._compute_vote_mixes(units)
        weighted_sums = np.add.reduceat(vote_mixes * weights[:, None], offsets)
        percents = self._round_to_percents(weighted_sums / np.add.reduceat(weights, offsets)[:, None])
        top_theme_mask = self._same_theme_mask[self._sum_by_theme(percents).argmax(axis=1)]
        top_theme_shares = iter((vote_mixes * top_theme_mask.repeat(vote_counts, axis=0)).sum(axis=1).round(9).tolist())
        answers = []
        for (_, votes), row in zip(units, percents.tolist(), strict=True):
            mix = {category: percent / 100 for category, percent in zip(self._categories, row, strict=True) if percent}
            cited_lines = _select_cited_lines(votes, list(islice(top_theme_shares, len(votes))))
            answers.append(Answer(mix, cited_lines if mix else ()))
        return answers

    def _compute_vote_mixes(self, units: list[_UnitVotes]) -> _MixMatrix:
        """Return one row per vote. It sums to less than 1 if some default subcategories are unmapped."""
        documents = [title.model_input for titles, _ in units for title in titles]
        probabilities = apply_softmax(self._model.predict_logits(documents))
        offsets = accumulate((len(titles) for titles, _ in units), initial=0)
        rows = [offset + vote.title_index for (_, votes), offset in zip(units, offsets, strict=False) for vote in votes]
        projections = np.array([vote.projection for _, votes in units for vote in votes])
        mixes = np.einsum("vt,vts->vs", probabilities[rows].astype(float) + 1e-12, projections)
        return _multiply_matrices(mixes / mixes.sum(axis=1, keepdims=True), self._mapping_matrix)

    def _round_to_percents(self, mixes: _MixMatrix) -> _MixMatrix:
        """Drop shares below `_MIN_SHARE` and round to integer percents. A row that is mostly unmapped becomes zeros."""
        mixes = mixes.round(9)
        theme_sums = self._sum_by_theme(mixes)
        theme_maxima = (mixes[:, None, :] * self._same_theme_mask).max(axis=2)
        pruned = (
            mixes
            * (mixes >= np.minimum(theme_maxima, _MIN_SHARE))
            * (theme_sums >= np.minimum(theme_sums.max(axis=1, keepdims=True), _MIN_SHARE))
        )
        # Rescale each remaining theme to its original sum, so that pruning cannot change the top theme.
        pruned *= theme_sums / self._sum_by_theme(pruned).clip(1e-9)
        percents: _MixMatrix = np.rint(100 * pruned / pruned.sum(axis=1, keepdims=True).clip(1e-9))
        percents[np.arange(len(percents)), percents.argmax(axis=1)] += 100 - percents.sum(axis=1)
        percents[mixes.sum(axis=1) <= 0.5] = 0
        return percents

    def _sum_by_theme(self, mixes: _MixMatrix) -> _MixMatrix:
        """Replace each category's weight with the total weight of its theme."""
        return _multiply_matrices(mixes, self._same_theme_mask.astype(float))


def _multiply_matrices(mixes: _MixMatrix, matrix: NDArray[np.float64]) -> _MixMatrix:
    """Avoid `@`: BLAS starts threads, and its rounding of a row can depend on the row's index in the batch."""
    product: _MixMatrix = np.einsum("ri,ij->rj", mixes, matrix)
    return product


def _select_cited_lines(votes: list[Vote], top_theme_shares: list[float]) -> tuple[int, ...]:
    """Return the indexes of the lines that contribute most to the top theme, in descending order of contribution."""
    ranked_votes = sorted(
        [
            (share < _MIN_CITED_THEME_SHARE, -vote.weight * share, vote.line_index)
            for vote, share in zip(votes, top_theme_shares, strict=True)
        ]
    )
    line_indexes = [line_index for is_weak, _, line_index in ranked_votes if not is_weak] or [ranked_votes[0][2]]
    return tuple(dict.fromkeys(line_indexes))[:_MAX_CITED_LINES]
