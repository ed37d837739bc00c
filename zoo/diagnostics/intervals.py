"""90% prediction intervals, by conformal calibration of a width for each gene."""

import numpy as np

from zoo.chunks import get_strided_slice

COVERAGE = 0.9
MAX_CALIBRATION_GENE_COUNT = 1000  # enough to estimate one factor for all genes


def compute_conformal_quantile(scores: np.ndarray) -> np.ndarray:
    """Return the value that a new score stays within with probability COVERAGE, for each column. NaN is ignored."""
    counts = np.count_nonzero(~np.isnan(scores), axis=0)
    ranks = np.minimum(np.ceil(COVERAGE * (counts + 1)).astype(int), counts)
    return np.sort(scores, axis=0)[ranks - 1, np.arange(len(counts))]


def compute_residual_quantiles(residuals: np.ndarray) -> np.ndarray:
    """Return each row's 5th and 95th percentile, of shape (n_genes, 2), extended if necessary to include 0."""
    low, high = np.quantile(residuals, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=1, method="weibull")
    return np.stack([np.minimum(low, 0), np.maximum(high, 0)], axis=1).astype(np.float32)


def calibrate_interval_offsets(residuals: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the residual quantiles, widened by the factor that those of the other folds need to cover each fold.

    The quantiles of a few studies include only their batch effects, and are too narrow for a new study. The final
    model has seen more studies than a fold's model, and on new studies needed the square root of that factor.
    """
    subsample, scores = residuals[get_strided_slice(len(residuals), MAX_CALIBRATION_GENE_COUNT)], []
    for fold in np.unique(folds):
        low, high = compute_residual_quantiles(subsample[:, folds != fold]).T[:, :, None]
        held_out = subsample[:, folds == fold]
        scores.append(np.abs(held_out) / np.maximum(np.where(held_out < 0, -low, high), 1e-6))
    factor = compute_conformal_quantile(np.hstack(scores).reshape(-1, 1))[0]
    return compute_residual_quantiles(residuals) * np.float32(max(factor, 1) ** 0.5)
