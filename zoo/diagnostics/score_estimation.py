"""Estimates each target's score on the predicted samples, without measured targets. Matrices are genes x samples.

The landmarks are measured in every sample, so their leave-one-out correlations across samples are known. These are
regressed on what is known of any gene: its validation correlation, the SD of its prediction relative to validation and,
on another platform, its mean. The regression and its residual distribution are then applied to the targets.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from zoo.chunks import get_strided_slice
from zoo.diagnostics.uncertainty import GeneValidation, UncertaintyModel
from zoo.metrics.contest import GeneScores, compute_gene_scores
from zoo.metrics.distributions import impute_row_means
from zoo.metrics.ranks import compute_centred_ranks, compute_unit_ranks
from zoo.preprocessing.platforms import MIN_BATCH_SAMPLE_COUNT, MIN_LANDMARK_COUNT

# Landmarks were chosen for being measured alike on every platform. On another platform, real studies' targets reached
# about this fraction of the correlation of comparable landmarks.
CROSS_PLATFORM_CORRELATION_RATIO = 0.88
# For samples that passed as the training platform, that ratio is phased in between these multiples of the validation
# samples' leave-one-out RMSE. Other RNA-seq pipelines, at up to 2.6, needed no reduction.
CROSS_PLATFORM_RMSE_RATIOS = (2.5, 3.0)
# The error of the estimate in nine of ten real studies, apart from sampling error.
SAME_PLATFORM_ERROR, CROSS_PLATFORM_ERROR = 0.01, 0.06
EXTRAPOLATION_ERROR = 0.5  # on the validated platform, also this fraction of its distance from the validation score
MAX_LOG_STD_RATIO = 1.5  # limits the leverage of a gene that is constant in either set of samples
RESIDUAL_QUANTILE_COUNT = 15  # over which a gene's score is averaged
MAX_NULL_GENE_COUNT = 1500  # two million pairs estimate a 95th percentile closely


@dataclass(frozen=True)
class ExpectedScores:
    correlation: np.ndarray  # (n_targets,), as are the next two
    score_raw: np.ndarray
    is_well_inferred: np.ndarray
    margin: float  # of the mean ScoreRaw


def estimate_scores(
    uncertainty: UncertaintyModel,
    predictions: np.ndarray,
    landmarks: np.ndarray,
    loo_predictions: np.ndarray,
    samples: pd.DataFrame,
) -> ExpectedScores | None:
    """Return the expected scores of `predictions`, or None if there are too few samples or variable landmarks.

    `samples` is `PredictionBatch.samples`, for all samples of the file.
    """
    landmarks, loo_predictions = impute_row_means(landmarks), impute_row_means(loo_predictions)
    is_variable = landmarks.std(axis=1) > 1e-6
    if landmarks.shape[1] < MIN_BATCH_SAMPLE_COUNT or is_variable.sum() < MIN_LANDMARK_COUNT:
        return None
    is_biased = np.median(uncertainty.compute_bias_weights(samples)) > 0.5
    mean_ranks = compute_centred_ranks(np.append(uncertainty.landmarks.mean, uncertainty.targets.mean)[None])[0]
    landmark_ranks, target_ranks = np.split(is_biased * mean_ranks / len(mean_ranks), [len(landmarks)])
    features = _make_features(uncertainty.landmarks, loo_predictions, landmark_ranks)[is_variable]
    landmarks, loo_predictions = landmarks[is_variable], loo_predictions[is_variable]
    scores = compute_gene_scores(loo_predictions, landmarks)
    coefficients = np.linalg.lstsq(features, scores.correlation)[0]
    correlation = _make_features(uncertainty.targets, predictions, target_ranks) @ coefficients
    rmse_ratios = np.where(
        samples["is_cross_platform"], np.inf, samples["standardised_loo_rmse"] / uncertainty.loo_rmse
    )
    correlation *= np.median(np.interp(rmse_ratios, CROSS_PLATFORM_RMSE_RATIOS, (1, CROSS_PLATFORM_CORRELATION_RATIO)))

    probabilities = (np.arange(RESIDUAL_QUANTILE_COUNT) + 0.5) / RESIDUAL_QUANTILE_COUNT
    residuals = np.quantile(scores.correlation - features @ coefficients, probabilities)
    outcomes = (correlation[:, None] + residuals).clip(-1, 1)
    score_raw = GeneScores(outcomes, ndtr(outcomes / _fit_null_std(scores))).raw.mean(axis=1)
    validation_score = GeneScores(uncertainty.targets.correlation, uncertainty.targets.fraction_rank).raw.mean()
    same_platform_error = SAME_PLATFORM_ERROR + EXTRAPOLATION_ERROR * abs(score_raw.mean() - validation_score)
    transfer_error = CROSS_PLATFORM_ERROR if is_biased else same_platform_error
    margin = float(np.hypot(2 * _compute_standard_error(loo_predictions, landmarks), transfer_error))
    is_well_inferred = correlation > compute_null_correlation(loo_predictions, landmarks)
    return ExpectedScores(correlation.clip(-1, 1), score_raw, is_well_inferred, margin)


def compute_null_correlation(predicted: np.ndarray, observed: np.ndarray) -> float:
    """Return the 95th percentile of the Spearman correlation between one gene's prediction and another's values."""
    genes = get_strided_slice(len(observed), MAX_NULL_GENE_COUNT)
    correlations = compute_unit_ranks(predicted[genes]) @ compute_unit_ranks(observed[genes]).T
    return float(np.quantile(correlations[~np.eye(len(correlations), dtype=bool)], 0.95))


def _make_features(validation: GeneValidation, predictions: np.ndarray, mean_ranks: np.ndarray) -> np.ndarray:
    log_ratios = np.log((predictions.std(axis=1) + 1e-3) / (validation.prediction_std + 1e-3))
    log_ratios = (log_ratios - np.median(log_ratios)).clip(-MAX_LOG_STD_RATIO, MAX_LOG_STD_RATIO)
    return np.stack([np.ones_like(log_ratios), validation.correlation, log_ratios, mean_ranks], axis=1)


def _fit_null_std(scores: GeneScores) -> float:
    """Return the SD of a normal null distribution of correlations that best explains the fraction ranks."""
    candidates = np.geomspace(0.02, 1.5, 100)
    errors = ndtr(scores.correlation / candidates[:, None]) - scores.fraction_rank
    return float(candidates[(errors**2).sum(axis=1).argmin()])


def _compute_standard_error(predicted: np.ndarray, observed: np.ndarray) -> float:
    """Return the standard error of the mean correlation, from each sample's influence. ScoreRaw's is about the same."""
    predicted, observed = compute_unit_ranks(predicted), compute_unit_ranks(observed)
    products = predicted * observed
    influence = products - products.sum(axis=1, keepdims=True) * (predicted**2 + observed**2) / 2
    return float(np.linalg.norm(influence.mean(axis=0)))
