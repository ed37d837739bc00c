"""Removes the part of a sample that is a smooth function of each gene's mean expression.

Platforms and laboratories differ most in this trend: background raises weakly expressed genes, and saturation
compresses strongly expressed ones. One training platform has too little of it to learn from. It is therefore estimated
on the landmarks, subtracted before prediction and added to the targets, which for a linear model is generalised least
squares.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zoo.metrics.ranks import compute_centred_ranks
from zoo.preprocessing.batch import LandmarkBatch
from zoo.preprocessing.landmark_model import LandmarkModel

DEGREE = 3  # enough for background and saturation; higher degrees were less accurate
PRIOR_VARIANCE = 0.3  # of each coefficient, in squared log2 units; it matters only for small panels


@dataclass(frozen=True)
class TrendCorrection:
    """Subtracts a polynomial in the rank of the gene's mean from each adapted sample, and optionally denoises it.

    With B the standardised polynomial basis and P the precision under added noise of variance v, the coefficients are
    (B'P B + I / PRIOR_VARIANCE)^-1 B'P z. The denoised sample z - v P z is the conditional mean of the noise-free one,
    and least squares on it equals ridge regression with the penalty v.
    """

    landmark_model: LandmarkModel
    target_means: np.ndarray  # (n_targets,)
    noise_variance: float  # v
    denoises: bool  # False for a model that was fitted for noisy landmarks

    @cached_property
    def bases(self) -> list[np.ndarray]:
        """The landmarks' and the targets' basis, each of shape (n_genes, DEGREE + 1)."""
        means = np.append(self.landmark_model.mean, self.target_means)
        basis = np.polynomial.legendre.legvander(2 * compute_centred_ranks(means[None])[0] / len(means), DEGREE)
        return np.split(basis.astype(np.float32), [len(self.landmark_model.mean)])

    @property
    def noisy_model(self) -> LandmarkModel:
        """The model of landmarks that include the noise and the trend."""
        return self._solution[0]

    @cached_property
    def _solution(self) -> tuple[LandmarkModel, np.ndarray]:
        """The noisy model, by the Woodbury identity, and the estimator of the coefficients."""
        model = self.landmark_model.add_noise(self.noise_variance)
        basis = (self.bases[0] / model.std).astype(np.float64)
        weighted_basis = basis.T @ model.precision
        estimator = np.linalg.solve(weighted_basis @ basis + np.eye(DEGREE + 1) / PRIOR_VARIANCE, weighted_basis)
        precision = (model.precision - weighted_basis.T @ estimator).astype(np.float32)
        return replace(model, precision=precision), estimator.astype(np.float32)

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, np.ndarray | None]:
        """The state is the coefficients, of shape (DEGREE + 1, n_samples), or None if no sample is adapted."""
        if not batch.is_adapted.any():
            return batch, None
        model, estimator = self._solution
        imputed = model.impute_missing(batch.values)
        standardised = model.standardise(imputed) * batch.shift_weight
        coefficients = estimator @ standardised
        corrected = imputed - self.bases[0] @ coefficients
        if self.denoises and self.noise_variance:
            corrected -= self.noise_variance * model.std * (model.precision @ standardised)
        return replace(batch, values=np.where(batch.is_adapted, corrected, batch.values)), coefficients

    def inverse_transform(self, targets: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        if state is not None:
            targets += self.bases[1] @ state
        return targets
