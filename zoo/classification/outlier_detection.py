"""Detection of samples and batches that lie outside the training distribution, from the panel alone.

A residual is a sample minus the mean of the class means, weighted by its probabilities. Residuals are whitened by
their training covariance, so a violated correlation between genes counts as well as an extreme gene. The thresholds
reject about 2% of a study's own held-out samples.
"""

import numpy as np

RIDGE_FRACTION = 0.5  # of the median variance, added to each gene's: the smallest eigenvalues are underestimates
SELECTION_BIAS_SAMPLE_COUNT = 20  # new samples lie about 1 + this / n times as far as the n that selected the panel
MIN_DISTANCE_THRESHOLD = 1.4  # about 2.6 SDs of real samples, whose tails are heavier than Gaussian
THRESHOLD_MARGIN = 1e-3  # keeps the farthest training sample inside, despite rounding
TRAINING_MEAN_VARIANCE = 0.12  # of the training class means, so even a large batch's median residual is not 0
MIN_INLIER_FRACTION = 0.4  # with fewer inliers, the batch is tested on all its samples
# A shifted batch is predicted as one class, so a large batch with one predicted class has a lower threshold.
MIN_UNANIMOUS_SAMPLE_COUNT, UNANIMOUS_THRESHOLD_FACTOR = 15, 0.7


def fit_whitening(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the whitening matrix (n_genes, n_genes), and a distance threshold that no training residual exceeds."""
    sample_count, gene_count = residuals.shape
    covariance = residuals.T @ residuals / sample_count
    ridge = RIDGE_FRACTION * np.median(covariance.diagonal()) if gene_count else 0
    eigenvalues, eigenvectors = np.linalg.eigh(covariance + (ridge + 1e-9) * np.eye(gene_count))
    matrix = eigenvectors / np.sqrt(eigenvalues) / (1 + SELECTION_BIAS_SAMPLE_COUNT / sample_count)
    return matrix, max(MIN_DISTANCE_THRESHOLD, float(compute_distance(residuals @ matrix).max()) + THRESHOLD_MARGIN)


def compute_batch_distance_ratio(whitened: np.ndarray, is_inlier: np.ndarray, predicted_codes: np.ndarray) -> float:
    """Return the distance of the median whitened residual over its threshold; above 1, the batch is shifted."""
    if not is_inlier.any() or len(is_inlier) < 2 or not whitened.size:
        return 0
    residuals = whitened[is_inlier] if is_inlier.mean() >= MIN_INLIER_FRACTION else whitened
    sample_count, gene_count = residuals.shape
    threshold = np.sqrt(TRAINING_MEAN_VARIANCE + 1 / sample_count) * (1 + 1 / gene_count)
    if len(is_inlier) >= MIN_UNANIMOUS_SAMPLE_COUNT and not np.ptp(predicted_codes[is_inlier]):
        threshold *= UNANIMOUS_THRESHOLD_FACTOR
    return float(compute_distance(np.median(residuals, axis=0)) / threshold)


def compute_distance(whitened: np.ndarray) -> np.ndarray:
    """Return the root mean square over the last axis, or 0 if that axis is empty."""
    return np.sqrt((whitened**2).sum(axis=-1) / max(whitened.shape[-1], 1))
