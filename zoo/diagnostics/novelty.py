"""Measures how far a sample is from the samples that a model was fitted on."""

from dataclasses import dataclass

import numpy as np

from zoo.linalg.kernels import compute_squared_distances
from zoo.metrics.distributions import subsample_columns

MAX_TRAINING_SAMPLE_COUNT, MAX_VALIDATION_SAMPLE_COUNT = 1500, 500  # every predicted sample is compared with each


@dataclass(frozen=True)
class NoveltyDetector:
    """Novelty is the distance to the nearest stored sample over `median_distance`. Landmarks are standardised."""

    samples: np.ndarray  # (n_samples, n_landmarks)
    median_distance: float
    outlier_threshold: float

    @classmethod
    def fit(cls, training: np.ndarray, validation: np.ndarray, folds: np.ndarray) -> NoveltyDetector:
        """Calibrate on each validation sample's distance to the samples outside its fold."""
        training = subsample_columns(training, MAX_TRAINING_SAMPLE_COUNT)
        validation, (folds,) = (
            subsample_columns(each, MAX_VALIDATION_SAMPLE_COUNT) for each in (validation, folds[None])
        )
        samples = np.hstack([training, validation]).T.copy()
        squared_distances = compute_squared_distances(validation.T, samples)
        squared_distances[:, training.shape[1] :][folds[:, None] == folds] = np.inf
        distances = np.sqrt(squared_distances.min(axis=1))
        median_distance = float(np.median(distances)) or 1.0
        return cls(samples, median_distance, compute_outlier_threshold(distances / median_distance))

    def compute_novelty(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the novelty of each column of `landmarks`."""
        return np.sqrt(compute_squared_distances(landmarks.T, self.samples).min(axis=1)) / self.median_distance


def compute_outlier_threshold(novelty: np.ndarray) -> float:
    """Return Tukey's outer fence, or 1.5 times the median if that is larger."""
    low, median, high = np.quantile(novelty, [0.25, 0.5, 0.75])
    return float(max(high + 3 * (high - low), 1.5 * median))
