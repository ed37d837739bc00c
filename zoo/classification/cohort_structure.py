"""The test of whether an unlabelled cohort contains two classes along a classifier's direction.

Two statistics are summed. Neither depends on the platform's units or on the gene means, which differ between platforms
by more than the classes do.

- Bimodality: the root of the log-likelihood ratio of a mixture of two Gaussians to one Gaussian. It is computed on a
  denoised score, in which every gene is weighted by its covariance with the panel's score.
- Coherence: the mean correlation between the markers, signed and weighted as in the score.

The constants were set on 14 studies of blood, tumours, thyroid and brain, so that under 15% of the samples in cohorts
of controls are called cases. No third statistic improved on these two. docs/classification.md has the error rates.
"""

import numpy as np

from zoo.classification.statistics import Standardised

MIN_EVIDENCE = 3.5
COHERENCE_WEIGHT = 5  # gives coherence about three quarters of the spread that bimodality has between cohorts
MAX_EFFECTIVE_SAMPLE_COUNT = 75  # no real class is exactly Gaussian, so the likelihood ratio would grow without bound
INITIAL_SPLIT_QUANTILES = (0.15, 0.5, 0.85)
EM_ITERATION_COUNT = 30
VARIANCE_PRIOR_COUNT = 4  # pseudo-samples of the pooled variance in each component, which prevent its collapse


def compute_structure_evidence(logs: np.ndarray, markers: np.ndarray, weights: np.ndarray) -> float:
    """Return the evidence for two classes, to be compared with MIN_EVIDENCE. It is 0 if the score is constant.

    `logs` (n_samples, n_genes) holds all genes, and the score is `markers` (n_samples, n_markers) @ `weights`.
    """
    scores = (markers - markers.mean(axis=0)) @ weights
    standardised = Standardised(logs, moderation=1).values
    denoised_scores = (standardised @ (scores.astype(logs.dtype) @ standardised)).astype(float)
    if not np.ptp(denoised_scores):
        return 0
    log_ratio = compute_mixture_log_ratio(denoised_scores) * min(1, MAX_EFFECTIVE_SAMPLE_COUNT / len(scores))
    stds = np.abs(weights) * markers.std(axis=0)
    independent_variance, max_variance = (stds**2).sum(), stds.sum() ** 2
    coherence = (scores.var() - independent_variance) / max(max_variance - independent_variance, 1e-6 * max_variance)
    return float(np.sqrt(max(log_ratio, 0)) + COHERENCE_WEIGHT * coherence)


def compute_mixture_log_ratio(values: np.ndarray) -> float:
    """Return the log-likelihood ratio of two Gaussians to one, by EM from each of INITIAL_SPLIT_QUANTILES.

    scikit-learn's GaussianMixture has no prior on the variances, so one outlier would form a component of its own.
    """
    values = (values - values.mean()) / values.std()
    is_upper = values > np.quantile(values, INITIAL_SPLIT_QUANTILES)[:, None]
    responsibilities = 0.01 + 0.98 * np.stack([~is_upper, is_upper])  # (2, n_starts, n_samples)
    for _ in range(EM_ITERATION_COUNT):
        sizes = responsibilities.sum(axis=2, keepdims=True) + 1e-12
        squares = (values - (responsibilities * values).sum(axis=2, keepdims=True) / sizes) ** 2
        square_sums = (responsibilities * squares).sum(axis=2, keepdims=True)
        pooled_variances = square_sums.sum(axis=0) / len(values) + 1e-9
        variances = (square_sums + VARIANCE_PRIOR_COUNT * pooled_variances) / (sizes + VARIANCE_PRIOR_COUNT)
        log_densities = np.log(sizes / len(values)) - (np.log(variances) + squares / variances) / 2
        log_likelihoods = np.logaddexp(*log_densities)
        responsibilities = np.exp(log_densities - log_likelihoods)
    return float(log_likelihoods.sum(axis=1).max() + len(values) / 2)
