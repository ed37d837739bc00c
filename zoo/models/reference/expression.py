"""The factor model of absolute expression, which includes the variation between tissues and platforms."""

from dataclasses import dataclass, replace

import numpy as np

from zoo.models.reference.factors import QuantisedMatrix, condition_factors
from zoo.preprocessing.landmark_model import LandmarkModel

MEASUREMENT_NOISE = 0.3  # as a fraction of a measured gene's variance; selected on held-out array studies
NORMAL_DECILE_MIDPOINTS = np.array([-1.645, -1.036, -0.674, -0.385, -0.126, 0.126, 0.385, 0.674, 1.036, 1.645], "f4")


@dataclass(frozen=True)
class ProfileModel:
    """A linear model of the targets of samples whose landmarks are quantile-normalised to `reference_quantiles`.

    The prediction is mean + weights @ landmark_model.standardise(landmarks), on the scale of `reference_quantiles`.
    """

    reference_quantiles: np.ndarray  # (n_landmarks,), sorted
    landmark_model: LandmarkModel
    mean: np.ndarray  # (n_targets,)
    weights: np.ndarray  # (n_targets, n_landmarks)
    std: np.ndarray  # (n_targets,)
    residual_std: np.ndarray  # (n_targets,): conditional on the landmarks

    @property
    def landmark_means(self) -> np.ndarray:
        return self.landmark_model.mean

    def select_targets(self, indices: np.ndarray) -> ProfileModel:
        per_target_fields = ("mean", "weights", "std", "residual_std")
        return replace(self, **{name: getattr(self, name)[indices] for name in per_target_fields})


@dataclass(frozen=True, eq=False)
class ExpressionFactorModel:
    """(expression - mean) / std has the covariance F'F + diag(unique_variance)."""

    mean: np.ndarray  # (n_genes,)
    std: np.ndarray  # (n_genes,)
    factors: QuantisedMatrix  # F: (n_factors, n_genes)
    unique_variance: np.ndarray  # (n_genes,)

    def condition_on(self, measured_indices: np.ndarray) -> ProfileModel:
        """Return the model that predicts all other genes, in their stored order, from the measured genes."""
        targets = np.setdiff1d(np.arange(len(self.mean)), measured_indices)
        noise = self.unique_variance[measured_indices] + MEASUREMENT_NOISE
        loadings, target_loadings = map(self.factors.select_columns, (measured_indices, targets))
        posterior, precision = condition_factors(loadings, noise)
        unexplained = np.einsum("kt,kt->t", posterior @ target_loadings, target_loadings)
        mean, std = self.mean[measured_indices, None], self.std[measured_indices, None]
        return ProfileModel(
            reference_quantiles=_compute_mixture_quantiles(mean, std),
            landmark_model=LandmarkModel(mean, std, precision),
            mean=self.mean[targets],
            weights=(target_loadings * self.std[targets]).T @ (posterior @ (loadings / noise)),
            std=self.std[targets],
            residual_std=self.std[targets] * np.sqrt(unexplained + self.unique_variance[targets]),
        )


def _compute_mixture_quantiles(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Return a sample's expected sorted values: n_genes quantiles of the mixture of the genes' normal distributions."""
    values = mean + std * NORMAL_DECILE_MIDPOINTS / NORMAL_DECILE_MIDPOINTS.std()
    return np.sort(values, axis=None).reshape(values.shape).mean(axis=1)
