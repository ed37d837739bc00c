"""Compares every candidate with the stack and the contest's OLS baseline on the validation samples."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from zoo.chunks import get_strided_slice
from zoo.metrics.contest import Scorer
from zoo.metrics.ranks import compute_unit_ranks

# The size of the subsample of genes, which estimates the difference between similar candidates to about .0001.
MAX_GENE_COUNT, MAX_VALUE_COUNT = 2000, 2_000_000
JACKKNIFE_GENE_COUNT = 300  # The error due to the sampling of samples hardly depends on the number of genes.
JACKKNIFE_BLOCK_COUNT = 20  # More blocks would shorten the intervals by less than a tenth.


class CandidateName(StrEnum):
    """The leaderboard rows that are not named after a family. A saved model stores the member, not its wording."""

    STACK = "stack"
    BASELINE = "contest baseline"


STACK_NAME, BASELINE_NAME = CandidateName.STACK, CandidateName.BASELINE


class Prediction(NamedTuple):
    """Both arrays have shape (n_genes, n_samples). `Candidates.predict` defines the deviations."""

    deviations: np.ndarray
    values: np.ndarray

    def compute_mae(self, y_true: np.ndarray) -> float:
        errors = self.values - y_true
        return float(np.abs(errors, out=errors).mean())


def get_gene_subsample(y_true: np.ndarray) -> slice:
    """Return the genes on which the candidates are compared."""
    return get_strided_slice(len(y_true), min(MAX_GENE_COUNT, MAX_VALUE_COUNT // y_true.shape[1]))


def make_leaderboard(
    predictions: Mapping[str, Prediction],
    y_true: np.ndarray,
    groups: np.ndarray,
    exact_metrics: Mapping[str, tuple[float, float]],
    baseline_name: str | None,
    extra_columns: Mapping[str, Mapping[str, Any]],
) -> tuple[list[dict[str, Any]], float]:
    """Return one row per prediction, best first, and the standard error of the stack's mean ScoreRaw.

    `predictions` and `y_true` contain the genes of `get_gene_subsample`. `exact_metrics` has the mean ScoreRaw and the
    MAE over all genes, at least for the stack. Other rows get the stack's metrics plus their difference from it on the
    subsample. "low" and "high" bound a 95% jackknife interval for the difference in ScoreRaw.
    """
    scorer, genes = Scorer(y_true), get_strided_slice(len(y_true), JACKKNIFE_GENE_COUNT)
    subsample_metrics = {
        name: np.array([scorer(prediction.deviations).raw.mean(), prediction.compute_mae(y_true)])
        for name, prediction in predictions.items()
    }
    correction = exact_metrics[STACK_NAME] - subsample_metrics[STACK_NAME]
    metrics = {name: (values + correction).tolist() for name, values in subsample_metrics.items()} | dict(exact_metrics)
    deviations = np.stack([prediction.deviations[genes] for prediction in predictions.values()])
    replicates = compute_jackknife_scores(deviations, y_true[genes], groups)
    stack_replicates, dof = replicates[list(predictions).index(STACK_NAME)], replicates.shape[1] - 1
    margins = stdtrit(dof, 0.975) * np.sqrt(dof * (replicates - stack_replicates).var(axis=1))
    rows = []
    for (name, (score, mae)), margin in zip(metrics.items(), margins.tolist(), strict=True):
        difference = score - metrics[STACK_NAME][0]
        rows.append(
            {"candidate": name, "score_raw": score}
            | ({"gain_over_ols": score - metrics[baseline_name][0]} if baseline_name else {})
            | {"mae": mae, "minus_stack": difference, "low": difference - margin, "high": difference + margin}
            | dict.fromkeys(("genes_won", "weight", "seconds", "samples"))
            | dict(extra_columns.get(name, {}))
        )
    return sorted(rows, key=lambda row: -row["score_raw"]), float(np.sqrt(dof * stack_replicates.var()))


def compute_jackknife_scores(predictions: np.ndarray, y_true: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean ScoreRaw without each block of `groups`, with shape (n_predictions, n_blocks).

    The ranks are computed once, on all samples.
    """
    ranks, blocks = compute_unit_ranks(np.vstack([y_true, *predictions])), groups % JACKKNIFE_BLOCK_COUNT
    n_genes, scores = len(y_true), []
    products = ranks[n_genes:] @ ranks[:n_genes].T
    for block in np.unique(blocks):
        # Centring the remaining samples changes the sums of products as would removing one more column.
        removed = ranks.compress(blocks == block, axis=1)
        removed = np.column_stack([removed, removed.sum(axis=1) / (len(blocks) - removed.shape[1]) ** 0.5])
        norms = np.sqrt(np.maximum(1 - np.vecdot(removed, removed), 1e-6))
        correlations = (products - removed[n_genes:] @ removed[:n_genes].T) / np.outer(norms[n_genes:], norms[:n_genes])
        correlations = correlations.reshape(-1, n_genes, n_genes)
        diagonal = np.einsum("pgg->pg", correlations)
        fraction_rank = (correlations <= diagonal[..., None]).mean(axis=(1, 2))
        scores.append((np.maximum(diagonal, 0).mean(axis=1) + fraction_rank) / 2)
    return np.stack(scores, axis=1)
