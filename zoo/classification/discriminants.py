"""Linear discriminant analysis on a short panel, with probabilities calibrated on held-out samples."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax

from zoo.classification.base import LinearRule, Samples
from zoo.classification.presets import Preset
from zoo.classification.projection import fit_panel_weights
from zoo.classification.statistics import (
    Standardised,
    compute_class_means,
    compute_moderated_scale,
    compute_variances,
    find_varying_genes,
)

CALIBRATION_SAMPLE_COUNT = 150  # enough to estimate a slope and intercepts
SLOPE_BOUNDS = (0.01, 4)  # positive, so that calibration preserves the order of the samples
DEFAULT_SLOPE = 0.2  # conservative; used if a class cannot be held out
TOTAL_COVARIANCE_WEIGHT = 0.1  # added to the within-class covariance, which the selection of the markers biases low
# The dense models cost n_samples^2 * n_genes. Screening the genes of larger studies makes the cost linear.
MAX_UNSCREENED_SAMPLE_COUNT = 2000
SCREENED_GENE_COUNT = 2000
SCREENING_FDR = 0.5


@dataclass(frozen=True)
class Calibration:
    """The map from discriminant scores to logits: slope * scores + intercepts."""

    slope: float
    intercepts: np.ndarray  # (n_classes,)


def fit_calibrated_rule(samples: Samples, preset: Preset) -> tuple[LinearRule, Calibration]:
    """Return the rule, whose weights and bias include the calibration, and that calibration."""
    rule, calibration = _fit_discriminants(samples, preset), _fit_calibration(samples, preset)
    slope = calibration.slope
    return replace(rule, weights=slope * rule.weights, bias=slope * rule.bias + calibration.intercepts), calibration


def screen_genes(values: np.ndarray, codes: np.ndarray, moderation: float) -> np.ndarray:
    """Return the sorted indices of at most SCREENED_GENE_COUNT genes that rank best for any class by effect size.

    They must pass SCREENING_FDR, because the dense models would take the best of many null genes for polygenic signal.
    """
    differences = np.abs(compute_class_means(values, codes) - values.mean(axis=0, dtype=float))
    variances, sizes = compute_variances(values), np.bincount(codes)[:, None]
    z_scores = (differences / compute_moderated_scale(variances, 0) / np.sqrt(1 / sizes - 1 / len(codes))).max(axis=0)
    p_values = np.minimum(2 * stats.norm.sf(z_scores) * (len(sizes) if len(sizes) > 2 else 1), 1)
    is_candidate = stats.false_discovery_control(p_values) <= SCREENING_FDR
    is_candidate[z_scores.argmax()] = True
    effects = (differences / compute_moderated_scale(variances, moderation))[:, is_candidate]
    best_ranks = np.argsort(np.argsort(-effects, axis=1), axis=1).min(axis=0)
    return np.sort(np.flatnonzero(is_candidate)[np.argsort(best_ranks, kind="stable")[:SCREENED_GENE_COUNT]])


def _fit_discriminants(samples: Samples, preset: Preset) -> LinearRule:
    """Return the linear discriminants of the panel's scores, for equal class priors."""
    values, genes = samples.values, np.arange(samples.values.shape[1])
    if len(values) > MAX_UNSCREENED_SAMPLE_COUNT and len(genes) > SCREENED_GENE_COUNT:
        genes = screen_genes(values, samples.codes, preset.moderation)
        values = values.take(genes, axis=1)
    if not find_varying_genes(values).any():
        return LinearRule.make_intercept_only(samples.codes)
    standardised = Standardised(values, preset.moderation)
    weights = fit_panel_weights(standardised, samples.contrasts, preset)
    is_marker = weights.any(axis=1)
    scores = standardised.values[:, is_marker] @ weights[is_marker]
    means = compute_class_means(scores, samples.codes)
    residuals = scores - means[samples.codes]
    covariance = (residuals.T @ residuals + TOTAL_COVARIANCE_WEIGHT * scores.T @ scores) / len(scores)
    directions = np.linalg.pinv(covariance, rcond=1e-6, hermitian=True) @ means.T
    rule = LinearRule.from_standardised(weights @ directions, -(means * directions.T).sum(axis=1) / 2, standardised)
    return replace(rule, genes=genes[rule.genes])


def _fit_calibration(samples: Samples, preset: Preset) -> Calibration:
    """Return the calibration that maximises the likelihood of samples that took no part in selecting the markers.

    New samples score nearer the overall mean than training samples do. That mean lies on the side of the larger
    class, which a boundary fitted to the training samples would therefore favour.
    """
    one_hot = samples.one_hot
    priors = one_hot.mean(axis=0)
    held_out_scores: list[np.ndarray] = []
    held_out_rows: list[int] = []
    for train, test in samples.folds:
        rule = _fit_discriminants(samples.select_rows(train), preset)
        held_out_scores.extend(samples.values[np.ix_(test, rule.genes)] @ rule.weights + rule.bias)
        held_out_rows.extend(test)
        if len(held_out_rows) >= CALIBRATION_SAMPLE_COUNT:
            break
    if not one_hot[held_out_rows].any(axis=0).all():
        return Calibration(DEFAULT_SLOPE, np.log(priors))
    scores, count = np.array(held_out_scores), len(held_out_rows)
    targets = (one_hot[held_out_rows] * count + priors) / (
        count + 1
    )  # smoothed, since separable scores have no optimum

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(params[0] * scores + params[1:], axis=1)
        errors = np.exp(log_probabilities) - targets
        return -(targets * log_probabilities).sum(), np.append((errors * scores).sum(), errors.sum(axis=0))

    initial_params, bounds = np.append(DEFAULT_SLOPE, np.log(priors)), [SLOPE_BOUNDS] + [(None, None)] * len(priors)
    params = minimize(compute_loss, initial_params, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(params[0]), params[1:])
