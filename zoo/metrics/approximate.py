"""ScoreRaw with the fraction rank estimated from a subsample of background genes."""

from collections.abc import Callable

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.metrics.contest import BLOCK_VALUE_COUNT, GeneScores, Scorer
from zoo.metrics.ranks import compute_unit_ranks

TIE_TOLERANCE = 1e-5  # Two float32 correlations that differ by less are treated as equal.
MAX_EXACT_COST = 2e11  # n_genes^2 x n_samples for the contest's genes and 1,500 samples, which takes a few seconds.
BACKGROUND_GENE_COUNT = 2500  # The standard error of a gene's ScoreRaw is at most .005, below that of 1,500 samples.

type ScoreFunction = Callable[[np.ndarray], GeneScores]


def score_against_background(background: np.ndarray, predicted: np.ndarray, observed: np.ndarray) -> GeneScores:
    """Return the scores of `predicted`, of shape (..., n_genes, n_samples). All arguments are unit ranks.

    `observed` has shape (n_genes, n_samples), and `background` has shape (n_background_genes, n_samples).
    """
    correlation = np.vecdot(predicted, observed)
    ranks = np.count_nonzero(predicted @ background.T <= correlation[..., None] + TIE_TOLERANCE, axis=-1)
    return GeneScores(correlation.astype(np.float64), np.where(predicted.any(axis=-1), ranks / len(background), 0.5))


class ApproximateScorer:
    """Like `Scorer`, with `BACKGROUND_GENE_COUNT` evenly spaced background genes."""

    def __init__(self, y_true: np.ndarray) -> None:
        self._ranks = compute_unit_ranks(y_true)
        self._background = self._ranks[np.linspace(0, len(y_true) - 1, BACKGROUND_GENE_COUNT, dtype=int)]

    def __call__(self, y_pred: np.ndarray) -> GeneScores:
        chunk_scores = [
            score_against_background(self._background, compute_unit_ranks(y_pred[genes]), self._ranks[genes])
            for genes in split_into_chunks(len(y_pred), BLOCK_VALUE_COUNT // BACKGROUND_GENE_COUNT)
        ]
        return GeneScores(*np.hstack([[scores.correlation, scores.fraction_rank] for scores in chunk_scores]))


def make_validation_scorer(y_true: np.ndarray, max_exact_cost: float = MAX_EXACT_COST) -> ScoreFunction:
    """Return the exact scorer, unless n_genes^2 x n_samples exceeds `max_exact_cost` and subsampling would help."""
    is_exact = len(y_true) <= BACKGROUND_GENE_COUNT or len(y_true) * y_true.size <= max_exact_cost
    return Scorer(y_true) if is_exact else ApproximateScorer(y_true)
