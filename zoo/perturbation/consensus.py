"""The Broad's Level 4 (z-scores against controls) and Level 5 (consensus of replicates). Arrays are wells x genes."""

from typing import Literal

import numpy as np

from zoo.metrics.ranks import compute_centred_ranks

type Measure = Literal["z", "logfc"]

MIN_CONTROL_COUNTS = {"z": 3, "logfc": 1}  # the MAD of two wells is no usable estimate of the scale
MAD_TO_SD = 1.4826

# These are the Broad's, as in cmapPy and cmapM.
MIN_MAD = 0.1
MAX_Z_SCORE = 10
MIN_WEIGHT = 0.01
AGREEMENT_QUANTILE = 0.75
MIN_SIGNIFICANT_Z_SCORE = 2


def compute_median(values: np.ndarray) -> np.ndarray:
    """Return the median of each column, ignoring NaN. It is NaN for a column without values."""
    ordered, counts = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)  # NaN sorts last
    return np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0).mean(axis=0)


def compute_baseline(controls: np.ndarray, measure: Measure, is_counts: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's median and scale, such that a well's change is (value - median) / scale.

    The median is NaN for a gene that too few controls measured. If the values are log2(1 + count), the scale is at
    least that of Poisson noise: controls that all have a count of 0 have no spread.
    """
    has_enough_values = np.isfinite(controls).sum(axis=0) >= MIN_CONTROL_COUNTS[measure]
    median = np.where(has_enough_values, compute_median(controls), np.nan)
    if measure == "logfc":
        return median, np.ones_like(median)
    scale = MAD_TO_SD * np.maximum(compute_median(np.abs(controls - median)), MIN_MAD)
    return median, np.maximum(scale, np.exp2(-median / 2) / np.log(2)) if is_counts else scale


def compute_consensus(replicates: np.ndarray, measure: Measure) -> tuple[np.ndarray, float]:
    """Return the weighted mean of `replicates`, and the upper quartile of their Spearman correlations.

    A replicate's weight is its mean correlation with the others. The quartile is the Broad's `distil_cc_q75`.
    """
    if measure == "z":
        replicates = replicates.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    if len(replicates) == 1:
        return replicates[0], np.nan
    is_observed = np.isfinite(replicates)
    correlations = _compute_spearman_matrix(replicates, is_observed).clip(0)
    is_off_diagonal = ~np.eye(len(replicates), dtype=bool)
    weights = np.maximum(correlations.mean(axis=1, where=is_off_diagonal), MIN_WEIGHT)
    total_weights = weights @ is_observed
    mean = weights @ np.nan_to_num(replicates) / np.where(total_weights > 0, total_weights, np.nan)
    return mean, float(np.quantile(correlations[np.triu(is_off_diagonal)], AGREEMENT_QUANTILE, method="hazen"))


def compute_tas(z_scores: np.ndarray, replicate_count: int, agreement: float) -> tuple[int, float]:
    """Return the Broad's signature strength (`ss_ngene`) and transcriptional activity score of a consensus.

    The strength counts the genes with |z| sqrt(replicate_count) >= 2. TAS = sqrt(strength * agreement / n_genes).
    """
    strength = int((np.abs(z_scores) * np.sqrt(replicate_count) >= MIN_SIGNIFICANT_Z_SCORE).sum())
    return strength, float(np.sqrt(strength * agreement / len(z_scores)))


def _compute_spearman_matrix(replicates: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Return the rank correlation of each pair of rows over the genes that both have. Each row is ranked once."""
    ranks = compute_centred_ranks(np.where(is_observed, replicates, np.inf))
    ranks = np.where(is_observed, ranks + (~is_observed).sum(axis=1, keepdims=True) / 2, 0)
    squared_norms = np.square(ranks) @ is_observed.T
    return ranks @ ranks.T / np.sqrt(squared_norms * squared_norms.T).clip(0.25)  # the least norm of untied ranks
