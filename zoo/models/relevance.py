"""The relevance of each principal axis of the landmarks for predicting the targets.

Minor axes that are only noise distort the distances between samples, and a model that uses them fails on noisier
samples. In real data they mostly carry signal, and discarding them loses most of the gain of a kernel.
"""

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.models.statistics import TrainingStatistics

MAX_TARGET_COUNT = 1500  # The size of the subsample of targets from which relevance is estimated.
# An axis has relevance 1 if its signal per unit of variance, extended to all axes, gives this signal-to-noise ratio.
FULL_RELEVANCE_SNR = 1.25
PRIOR_SNR = 0.1  # Added to every axis, because a small sample cannot show that an axis is irrelevant.
MIN_NOISE_FRACTION = 1e-4  # float32 cannot resolve a smaller fraction of a target's sum of squares.
MIN_RELEVANCE = 0.002  # Keeps every axis in the linear part of a model.


def estimate_axis_relevance(shared: TrainingStatistics) -> np.ndarray:
    """Return a non-increasing weight in (0, 1] for each principal axis, with shape (n_landmarks,).

    The weight is the targets' mean signal-to-noise ratio along the axis, relative to the variance of the axis and
    smoothed by isotonic regression.
    """
    from scipy.optimize import isotonic_regression

    spectrum, n_landmarks = shared.standardised.spectrum, len(shared.landmarks)
    residual_dof = shared.n_samples - 1 - n_landmarks
    if 2 * residual_dof < n_landmarks:  # Too few samples to estimate the noise.
        return np.ones(n_landmarks)
    genes = get_strided_slice(shared.n_targets, MAX_TARGET_COUNT)
    explained = np.square(shared.moments.cross[genes] @ spectrum.compute_whitening(), dtype=np.float64)
    squares = shared.moments.squares[genes]
    noise = np.maximum(squares - explained.sum(axis=1), MIN_NOISE_FRACTION * squares) / residual_dof
    snr = explained[noise > 0].T @ (1 / noise[noise > 0]) / max(np.count_nonzero(noise), 1) - 1 + PRIOR_SNR
    full_snr = np.maximum(FULL_RELEVANCE_SNR * spectrum.values / n_landmarks, 1e-12)
    relevance = isotonic_regression(snr / full_snr, weights=full_snr**2, increasing=False).x.clip(MIN_RELEVANCE, 1)
    return relevance / relevance[0]
