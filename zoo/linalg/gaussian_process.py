"""Multi-target Gaussian process regression in the eigenbasis of the prior covariance.

Kernel ridge and ridge on explicit features are both Gaussian processes over the training samples. In the eigenbasis of
the prior covariance, a target's coordinates are independent, with variance noise x (1 + eigenvalue / penalty). So the
marginal likelihood of every penalty, for every target, costs one pass over the coordinates.
"""

from dataclasses import dataclass, replace

import numpy as np

from zoo.chunks import get_strided_slice, split_into_chunks
from zoo.linalg.solvers import Spectrum, apply_sparse_weights, solve_forward_selection

PENALTY_FACTORS = np.geomspace(1, 1e4, 21, dtype=np.float32)  # The grid of penalties, as multiples of the minimum.
SELECTION_THRESHOLD = 8.0  # About the largest z^2 among a thousand uninformative landmarks.
TARGET_CHUNK_SIZE = 3000  # Also the size of the subsample that estimates the median penalty and the prior.
MIN_POOLING_STEP = 0.1  # A smaller update of the prior is not worth its eigendecomposition.


@dataclass(frozen=True)
class EigenbasisRegression:
    """Centred training data as coordinates along orthonormal eigenvectors of the prior covariance."""

    eigenvalues: np.ndarray  # (n_vectors,)
    targets: np.ndarray  # (n_targets, n_vectors)
    landmarks: np.ndarray  # (n_landmarks, n_vectors). The landmarks lie in the span of the eigenvectors.
    residual_squares: np.ndarray  # (n_targets,): the sum of squares orthogonal to that span.
    n_samples: int

    def select_penalties(self, targets: np.ndarray, residual_squares: np.ndarray, min_penalty: float) -> np.ndarray:
        """Return the penalty that maximises the marginal likelihood of each row of `targets`."""
        penalties = np.float32(min_penalty) * PENALTY_FACTORS
        variance_factors = 1 + self.eigenvalues[:, None] / penalties
        dof = self.n_samples - 1
        noise = (np.square(targets) @ (1 / variance_factors) + residual_squares[:, None]) / dof + 1e-20
        return penalties[(dof * np.log(noise) + np.log(variance_factors).sum(axis=0)).argmin(axis=1)]

    def pool_prior(self, min_penalty: float) -> tuple[EigenbasisRegression, np.ndarray | None]:
        """Update the prior from all targets together, by a partial step of expectation-maximisation.

        The step is shorter with few targets or few residual degrees of freedom, where the prior would fit noise. Return
        the regression in the new eigenbasis and the rotation to it, or `self` and None if the step is negligible.
        """
        subsample, n_vectors = get_strided_slice(len(self.targets), TARGET_CHUNK_SIZE), len(self.eigenvalues)
        targets, residual_squares = self.targets[subsample], self.residual_squares[subsample]
        step = (1 - n_vectors / self.n_samples) / (1 + n_vectors / len(targets))
        if step < MIN_POOLING_STEP:
            return self, None
        penalties = self.select_penalties(targets, residual_squares, min_penalty)[:, None]
        shrinkage = self.eigenvalues / (self.eigenvalues + penalties)
        noise = (np.vecdot(np.square(targets), 1 - shrinkage) + residual_squares) / (self.n_samples - 1) + 1e-20
        posterior_means = targets * shrinkage * np.sqrt(penalties / noise[:, None])
        prior = step / len(targets) * (posterior_means.T @ posterior_means)
        prior[np.diag_indices(n_vectors)] += (1 - step) * self.eigenvalues + step * (shrinkage * penalties).mean(axis=0)
        spectrum = Spectrum.from_matrix(prior)
        targets, landmarks = self.targets @ spectrum.vectors, self.landmarks @ spectrum.vectors
        return replace(self, eigenvalues=spectrum.values, targets=targets, landmarks=landmarks), spectrum.vectors

    def solve(self, min_penalty: float, n_selected: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit each target with `n_selected` forward-selected landmarks plus the Gaussian process.

        The selected landmarks capture a strong dependence on one landmark, which the prior would shrink. They are
        selected by generalised least squares, with the process as the error covariance. Return their indices and
        weights, each of shape (n_targets, n_selected), and the dual weights, of shape (n_targets, n_vectors).
        """
        n_targets = len(self.targets)
        indices, weights = np.zeros((n_targets, 0), np.int32), np.zeros((n_targets, 0), np.float32)
        if n_selected:
            subsample = get_strided_slice(n_targets, TARGET_CHUNK_SIZE)
            penalties = self.select_penalties(self.targets[subsample], self.residual_squares[subsample], min_penalty)
            median_penalty = np.median(penalties)
            precision = 1 / (self.eigenvalues + median_penalty)
            weighted = self.landmarks * precision
            squares = np.einsum("ij,ij,j->i", self.targets, self.targets, precision)
            squares += self.residual_squares / median_penalty
            gram, cross = weighted @ self.landmarks.T, self.targets @ weighted.T
            indices, weights = solve_forward_selection(
                gram, cross, squares, self.n_samples, n_selected, SELECTION_THRESHOLD
            )
        dual = np.empty_like(self.targets)
        for genes in split_into_chunks(n_targets, TARGET_CHUNK_SIZE):
            residuals = self.targets[genes] - apply_sparse_weights(indices[genes], weights[genes], self.landmarks)
            penalties = self.select_penalties(residuals, self.residual_squares[genes], min_penalty)
            np.divide(residuals, self.eigenvalues + penalties[:, None], out=dual[genes])
        return indices, weights, dual
