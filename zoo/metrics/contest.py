"""The score of the Connectivity Map inference challenge, as the organisers' Java scorer computes it.

A gene's ScoreRaw is the mean of two numbers between 0 and 1. The first is the Spearman correlation of its predicted and
true values, floored at 0. The second is the fraction rank of that correlation among the signed correlations of its
prediction with every true gene. Ties get average ranks. A constant gene has correlation 0 with every gene.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.errors import InputError
from zoo.metrics.ranks import compute_centred_ranks, compute_row_norms

FLOAT32_MARGIN = 3e-6  # float32 cannot order two correlations that differ by less.
BLOCK_VALUE_COUNT = 6_000_000  # The number of correlations in memory at a time.
FLOAT64_CHUNK_SIZE = 512


@dataclass(frozen=True)
class GeneScores:
    """The two terms of ScoreRaw, each of shape (n_genes,)."""

    correlation: np.ndarray
    fraction_rank: np.ndarray

    @property
    def raw(self) -> np.ndarray:
        return (np.maximum(self.correlation, 0) + self.fraction_rank) / 2


class Scorer:
    """Scores predictions exactly against `y_true`, of shape (n_genes, n_samples), which it ranks once."""

    def __init__(self, y_true: np.ndarray) -> None:
        self._ranks = compute_centred_ranks(y_true)
        self._norms = compute_row_norms(self._ranks)
        self._unit_ranks = self._ranks / self._norms.astype(np.float32)[:, None]

    def __call__(self, y_pred: np.ndarray) -> GeneScores:
        """Rank each gene's correlation in float32, then again in float64 if another is within `FLOAT32_MARGIN`."""
        n_genes = len(self._ranks)
        ranks = compute_centred_ranks(y_pred)
        norms = compute_row_norms(ranks)
        correlation = np.einsum("ij,ij->i", ranks, self._ranks, dtype=np.float64) / self._norms / norms
        lower, upper = np.array([(correlation + sign * FLOAT32_MARGIN) * norms for sign in (-1, 1)], np.float32)
        rank, is_ambiguous = np.empty(n_genes), np.empty(n_genes, bool)
        for genes in split_into_chunks(n_genes, BLOCK_VALUE_COUNT // n_genes):
            products = ranks[genes] @ self._unit_ranks.T
            rank[genes] = _count_per_row(products < lower[genes, None]) + 1
            is_ambiguous[genes] = _count_per_row(products <= upper[genes, None]) != rank[genes]
        is_constant = ~ranks.any(axis=1)
        rank[is_constant] = (n_genes + 1) / 2
        if len(rows := np.flatnonzero(is_ambiguous & ~is_constant)):
            rank[rows] = self._rank_in_float64(ranks[rows].astype(np.float64), norms[rows], correlation[rows, None])
        return GeneScores(correlation, rank / n_genes)

    def _rank_in_float64(self, ranks: np.ndarray, norms: np.ndarray, correlation: np.ndarray) -> np.ndarray:
        """Return the average rank of each `correlation`. Dot products of half-integers are exact, so ties are too."""
        rank = np.full(len(ranks), 0.5)
        for genes in split_into_chunks(len(self._ranks), FLOAT64_CHUNK_SIZE):
            background = ranks @ self._ranks[genes].T / self._norms[genes] / norms[:, None]
            rank += _count_per_row(background < correlation) + _count_per_row(background == correlation) / 2
        return rank


def _count_per_row(mask: np.ndarray) -> np.ndarray:
    """Return `mask.sum(axis=1)`, computed several times faster."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.int64)


def compute_gene_scores(prediction: Any, truth: Any) -> GeneScores:
    """Validate two matrices of shape (n_genes, n_samples), and return the scores of `prediction` against `truth`."""
    prediction, truth = np.asarray(prediction), np.asarray(truth)
    if prediction.ndim != 2 or prediction.shape != truth.shape or not truth.size:
        raise InputError(
            f"The prediction has shape {prediction.shape} and the truth {truth.shape}. "
            "Expected two non-empty matrices of the same genes (rows) and samples (columns)."
        )
    if truth.shape[1] < 2:
        raise InputError("The truth has 1 sample. The score is a correlation, which needs at least two samples.")
    for name, values in (("prediction", prediction), ("truth", truth)):
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise InputError(f"The {name} contains missing, infinite or non-numeric values. Impute or remove them.")
    return Scorer(truth)(prediction)


def score_raw(prediction: Any, truth: Any) -> np.ndarray:
    """Return the ScoreRaw of each gene, from 0 to 1, for two matrices of shape (n_genes, n_samples).

    Two DataFrames are matched by their labels, and the result is in the order of `truth`.
    """
    if hasattr(prediction, "columns") and hasattr(truth, "columns"):
        if set(prediction.index) != set(truth.index) or set(prediction.columns) != set(truth.columns):
            raise InputError(
                "`prediction` and `truth` have different genes or samples. Pass arrays to match them by position."
            )
        if not (prediction.index.equals(truth.index) and prediction.columns.equals(truth.columns)):
            prediction = prediction.loc[truth.index, truth.columns]
    return compute_gene_scores(prediction, truth).raw


def compute_relative_scores(raw_scores: np.ndarray, baseline_scores: np.ndarray) -> np.ndarray:
    """Return each gene's relative inference score, which is 1 where its ScoreRaw equals the baseline's."""
    return (2 - baseline_scores) / (2 - raw_scores)


def compute_score_total(raw_scores: np.ndarray, baseline_scores: np.ndarray) -> float:
    """Return ScoreTotal: one million times the mean relative inference score."""
    return float(1e6 * compute_relative_scores(raw_scores, baseline_scores).mean())


def compute_score_final(raw_scores: np.ndarray, baseline_scores: np.ndarray) -> float:
    """Return ScoreFinal: ScoreTotal x (ScoreMax - 1e6) / (ScoreMax - ScoreTotal), infinite for a perfect prediction."""
    total = compute_score_total(raw_scores, baseline_scores)
    max_total = compute_score_total(np.ones_like(raw_scores), baseline_scores)
    return max(0.0, total * (max_total - 1e6) / (max_total - total)) if total < max_total else np.inf
