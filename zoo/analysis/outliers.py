"""The coordinated and residual sizes of a change, and the control wells that are outliers in them."""

import numpy as np
from scipy.special import stdtrit

from zoo.perturbation.consensus import MAD_TO_SD

TINY = 1e-12
WEIGHT_DECAY = 5  # later eigenvectors hold less signal; the last one has 1 / (1 + WEIGHT_DECAY) of the first's weight
# Relative to the median control. Among 142 real L1000 vehicle wells, the maxima are 1.3 and 1.9.
MIN_OUTLIER_RATIO = 1.5  # of the coordinated to the residual size
MIN_OUTLIER_RESIDUAL = 2.25
SAMPLING_MARGIN = 3.4  # divided by sqrt(n_components), 4 standard errors of the log ratio for independent noise
OUTLIER_ALPHA = 0.05  # for each variable and plate, with Bonferroni correction over its controls
MAD_EFFICIENCY = 0.37  # relative to the standard deviation, for normal data


def compute_log_sizes(changes: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """Return the log size of each row of `changes` along `eigenvectors` and orthogonal to them, shape (n, 2)."""
    coordinates = changes @ eigenvectors
    # The mean absolute value is nearer to log-normal than the mean square, which one eigenvector can dominate.
    weights = 1 / (1 + np.linspace(0, WEIGHT_DECAY, eigenvectors.shape[1], endpoint=False))
    residual = np.sqrt(np.square(changes - coordinates @ eigenvectors.T).mean(axis=1, dtype=float))
    return np.log(np.c_[np.abs(coordinates) @ weights, residual] + TINY)


def find_outliers(controls: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """Return a mask of the gross outliers among the standardised `controls`, (n_controls, n_measured), of one plate.

    A contaminated well has a high ratio of coordinated to residual size, and a failed well a high residual size. An
    outlier exceeds the median control both by a fixed factor and significantly, given the controls' MAD.
    """
    coordinated, residual = compute_log_sizes(controls - np.median(controls, axis=0), eigenvectors).T
    deviations = np.c_[coordinated - residual, residual]
    deviations -= np.median(deviations, axis=0)
    critical_value = -stdtrit(MAD_EFFICIENCY * len(controls), OUTLIER_ALPHA / len(controls))
    min_log_ratio = max(np.log(MIN_OUTLIER_RATIO), SAMPLING_MARGIN / np.sqrt(eigenvectors.shape[1]))
    thresholds = np.maximum(
        critical_value * MAD_TO_SD * np.median(np.abs(deviations), axis=0),
        [min_log_ratio, np.log(MIN_OUTLIER_RESIDUAL)],
    )
    return (deviations > thresholds).any(axis=1)
