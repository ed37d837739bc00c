"""The closed forms, compared with direct conditioning of a Gaussian."""

import numpy as np
import pytest

from tests.tasks import simulate_task
from zoo.linalg.standardisation import StandardisedLandmarks
from zoo.preprocessing.batch import LandmarkBatch
from zoo.preprocessing.landmark_model import LandmarkModel, estimate_slopes
from zoo.preprocessing.trend import PRIOR_VARIANCE, TrendCorrection

TASK = simulate_task(n_landmarks=25)
MODEL = LandmarkModel.fit(StandardisedLandmarks(TASK.landmarks))
COVARIANCE = np.linalg.inv(MODEL.precision.astype(float))


def compute_conditional_mean(sample, gene):
    others = np.flatnonzero(~np.isnan(sample) & (np.arange(len(sample)) != gene))
    standardised = MODEL.standardise(sample[:, None])[others, 0]
    mean = COVARIANCE[gene, others] @ np.linalg.solve(COVARIANCE[np.ix_(others, others)], standardised)
    return MODEL.mean[gene, 0] + MODEL.std[gene, 0] * mean


@pytest.mark.parametrize("missing_count", [0, 3])
def test_imputed_values_and_loo_predictions_are_conditional_means(missing_count):
    samples = TASK.test[:, :2].copy()
    samples[:missing_count, 0] = np.nan
    expected = np.array([[compute_conditional_mean(sample, gene) for sample in samples.T] for gene in range(25)])
    np.testing.assert_allclose(MODEL.impute_missing(samples), np.where(np.isnan(samples), expected, samples), atol=1e-3)
    np.testing.assert_allclose(MODEL.predict_loo(samples), np.where(np.isnan(samples), np.nan, expected), atol=1e-3)


def test_trend_correction_gives_the_conditional_means_of_the_trend_and_the_signal():
    trend = TrendCorrection(MODEL, TASK.targets.mean(axis=1), noise_variance=2, denoises=True)
    basis = trend.bases[0] / MODEL.std
    covariance = COVARIANCE + 2 * np.eye(25) + PRIOR_VARIANCE * basis @ basis.T
    np.testing.assert_allclose(trend.noisy_model.precision, np.linalg.inv(covariance), atol=1e-4)
    duals = np.linalg.solve(covariance, MODEL.standardise(TASK.test))
    batch, coefficients = trend.transform(LandmarkBatch.from_landmarks(TASK.test, is_cross_platform=True))
    np.testing.assert_allclose(coefficients, PRIOR_VARIANCE * basis.T @ duals, atol=1e-3)
    np.testing.assert_allclose(MODEL.standardise(batch.values), COVARIANCE @ duals, atol=1e-3)


def test_slope_is_least_squares_with_the_prior_as_an_extra_observation():
    predicted, observed = np.random.default_rng(0).normal(size=(2, 20, 1))
    expected = np.linalg.lstsq(np.vstack([predicted[1:], 3]), np.append(observed[1:], 3 * 1.5))[0]
    predicted[0] = observed[0] = np.nan
    np.testing.assert_allclose(estimate_slopes(observed, predicted, prior_slope=1.5, prior_weight=9), expected)
