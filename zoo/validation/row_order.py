"""Detects a missing or extra row in a headerless file, whose genes are identified only by their row indices."""

from pathlib import Path

import numpy as np
from scipy.special import ndtri

from zoo.errors import InputError
from zoo.metrics.distributions import compute_positive_std, compute_sample_ranks, subsample_columns
from zoo.metrics.ranks import compute_centred_ranks

MIN_GENE_COUNT = 10
MIN_LOG_LIKELIHOOD_RATIO = 10  # a file in the right order exceeds this with a probability of at most e^-10
MAX_GENE_LOG_LIKELIHOOD_RATIO = 4  # on any platform, a few genes deviate strongly
# The shifted order must correlate with the training set by this much, or by this many standard errors.
MIN_CORRELATION, MIN_CORRELATION_Z_SCORE = 0.3, 4


def validate_row_alignment(landmarks: np.ndarray, training_landmarks: np.ndarray, source: Path) -> None:
    """Raise InputError if, from some row on, the rows of `landmarks` resemble the adjacent training rows.

    Both arrays are genes x samples. The genes' mean ranks, as normal scores, are modelled as bivariate normal. The
    log-likelihood ratio of a shift that starts at a given row is then a sum over the later rows.
    """
    if len(landmarks) < MIN_GENE_COUNT:
        return
    observed, expected = _compute_normal_scores(landmarks), _compute_normal_scores(training_landmarks)
    min_correlation = min(MIN_CORRELATION, MIN_CORRELATION_Z_SCORE / len(observed) ** 0.5)
    for shift, defect, neighbour in ((-1, "lacks a row", "next"), (1, "has an extra row", "previous")):
        shifted = np.roll(expected, shift)
        start = int(np.cumsum(((observed - expected) ** 2 - (observed - shifted) ** 2)[::-1])[::-1].argmax())
        correlation = float(np.mean(observed * np.append(expected[:start], shifted[start:])))
        gains = (observed - correlation * expected) ** 2 - (observed - correlation * shifted) ** 2
        log_ratios = gains[start:] / (2 * (1 - correlation**2) + 1e-6)
        log_ratio = log_ratios.clip(-MAX_GENE_LOG_LIKELIHOOD_RATIO, MAX_GENE_LOG_LIKELIHOOD_RATIO).sum()
        if correlation > min_correlation and log_ratio > MIN_LOG_LIKELIHOOD_RATIO:
            raise InputError(
                f"{source} most likely {defect} near row {start + 1:,}: from there on, each row resembles the "
                f"{neighbour} row of the training file. Without gene names, every later gene would be misidentified. "
                "Fix the file, or name its genes."
            )


def _compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the standardised normal score of each gene's mean rank, shape (n_genes,)."""
    mean_ranks = compute_sample_ranks(subsample_columns(values)).mean(axis=0)
    scores = ndtri(compute_centred_ranks(mean_ranks[None])[0] / len(mean_ranks) + 0.5)
    return scores / compute_positive_std(scores)
