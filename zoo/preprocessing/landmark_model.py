"""A Gaussian model of the landmarks, which imputes missing values and predicts each landmark from the others."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from zoo.linalg.standardisation import StandardisedLandmarks

# The noise variance is MIN_NOISE_VARIANCE + SHRINKAGE * n_landmarks / n_samples: fewer samples need more shrinkage.
MIN_NOISE_VARIANCE, SHRINKAGE = 0.01, 0.2


@dataclass(frozen=True)
class LandmarkModel:
    """A multivariate normal distribution. Methods take arrays of shape (n_landmarks, n_samples), which may have NaN.

    Let z = (x - mean) / std, and let P be the inverse of the covariance of z plus noise. The missing values m of a
    sample have the conditional mean z_m = -P_mm^-1 P_mo z_o. The leave-one-out prediction of an observed landmark is
    z_i - (Q z)_i / Q_ii, where Q = P_oo - P_om P_mm^-1 P_mo is the precision of the observed landmarks.
    """

    mean: np.ndarray  # (n_landmarks, 1)
    std: np.ndarray  # (n_landmarks, 1)
    precision: np.ndarray

    @classmethod
    def fit(cls, landmarks: StandardisedLandmarks) -> LandmarkModel:
        n_landmarks, n_samples = landmarks.values.shape
        noise_variance = MIN_NOISE_VARIANCE + SHRINKAGE * n_landmarks / n_samples
        precision = np.linalg.inv(landmarks.gram / n_samples + noise_variance * np.eye(n_landmarks))
        return cls(landmarks.mean, landmarks.std, precision.astype(np.float32))

    def add_noise(self, variance: float) -> LandmarkModel:
        """Return the model with independent noise of `variance` added to each standardised landmark."""
        if not variance:
            return self
        precision = self.precision.astype(np.float64)
        precision = np.linalg.solve(np.eye(len(precision)) + variance * precision, precision)
        return replace(self, precision=precision.astype(np.float32))

    def standardise(self, landmarks: np.ndarray) -> np.ndarray:
        return (landmarks - self.mean) / self.std

    def impute_missing(self, landmarks: np.ndarray) -> np.ndarray:
        """Return `landmarks` with each NaN replaced by its conditional mean. Without NaN, no copy is made."""
        is_missing = np.isnan(landmarks)
        if not is_missing.any():
            return landmarks
        imputed, standardised = landmarks.copy(), np.nan_to_num(self.standardise(landmarks))
        for genes, samples in _iter_missing_patterns(is_missing):
            rows = self.precision[genes].astype(np.float64)
            conditional_means = -np.linalg.solve(rows[:, genes], rows @ standardised[:, samples])
            imputed[np.ix_(genes, samples)] = self.mean[genes] + self.std[genes] * conditional_means
        return imputed

    def predict_loo(self, landmarks: np.ndarray) -> np.ndarray:
        """Return each observed landmark's prediction from the sample's other observed landmarks. NaN is preserved."""
        diagonal = self.precision.diagonal()
        residuals = self.precision @ self.standardise(self.impute_missing(landmarks))
        residuals /= diagonal[:, None]
        for genes, samples in _iter_missing_patterns(np.isnan(landmarks)):
            rows = self.precision[genes].astype(np.float64)
            observed_diagonal = diagonal - np.einsum("ml,ml->l", rows, np.linalg.solve(rows[:, genes], rows))
            observed_diagonal[genes] = 1
            residuals[:, samples] *= (diagonal / observed_diagonal)[:, None]
        return landmarks - self.std * residuals

    def compute_loo_rmse(self, landmarks: np.ndarray, loo_predictions: np.ndarray | None = None) -> np.ndarray:
        """Return the RMSE of each sample's standardised leave-one-out predictions, of shape (n_samples,)."""
        residuals = landmarks - (self.predict_loo(landmarks) if loo_predictions is None else loo_predictions)
        return np.sqrt(np.nanmean((residuals / self.std) ** 2, axis=0))


def estimate_slopes(observed: np.ndarray, predicted: np.ndarray, prior_slope: float, prior_weight: float) -> np.ndarray:
    """Return each column's slope of `observed` on `predicted`, through the origin and shrunk to `prior_slope`.

    The slope is (sum(x y) + prior_weight * prior_slope) / (sum(x x) + prior_weight). NaN is ignored.
    """
    products, squares = np.nansum(observed * predicted, axis=0), np.nansum(predicted**2, axis=0)
    return (products + prior_weight * prior_slope) / (squares + prior_weight)


def _iter_missing_patterns(is_missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of each distinct set of missing landmarks, and of the samples that have that set."""
    samples_by_pattern = defaultdict(list)
    for sample in np.flatnonzero(is_missing.any(axis=0)).tolist():
        samples_by_pattern[is_missing[:, sample].tobytes()].append(sample)
    for samples in samples_by_pattern.values():
        yield np.flatnonzero(is_missing[:, samples[0]]), np.array(samples)
