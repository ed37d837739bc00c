"""Multi-target linear solvers that need only sufficient statistics.

With centred inputs X of shape (n_inputs, n_samples) and centred targets Y of shape (n_targets, n_samples), `gram` is
X X^T, `cross` is Y X^T, and `squares` is the sum of squares of each row of Y.
"""

from dataclasses import dataclass

import numpy as np

from zoo.parallel import limit_blas_threads, map_row_chunks

# Eigenvalues below these fractions of the largest are rounding error.
FLOAT32_TOLERANCE, FLOAT64_TOLERANCE = 1e-8, 1e-10
MAX_SINGLE_THREAD_SIZE = 1500  # A second thread does not speed up the eigendecomposition of a smaller matrix.
MIN_UNEXPLAINED_FRACTION = 1e-4  # An input with less of its variance unexplained by the selected inputs is collinear.


@dataclass(frozen=True)
class Spectrum:
    """The eigendecomposition of a positive semidefinite matrix, in order of decreasing eigenvalue."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, metric: np.ndarray | None = None) -> Spectrum:
        """Return the vectors V with V^T `matrix` V = diag(values) and V^T `metric` V = I. The default metric is I."""
        from scipy.linalg import eigh

        with limit_blas_threads(len(matrix) <= MAX_SINGLE_THREAD_SIZE):
            values, vectors = eigh(matrix, metric, driver="evd" if metric is None else "gvd", check_finite=False)
        return cls(np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1]))

    def invert_values(self, tolerance: float = FLOAT64_TOLERANCE) -> np.ndarray:
        """Return 1 / eigenvalue, or 0 for eigenvalues below `tolerance` times the largest."""
        return np.divide(1, self.values, out=np.zeros_like(self.values), where=self.values > tolerance * self.values[0])

    def compute_whitening(self, tolerance: float = FLOAT32_TOLERANCE) -> np.ndarray:
        """Return the eigenvectors scaled by the square roots of `invert_values`, in float32."""
        return (self.vectors * np.sqrt(self.invert_values(tolerance))).astype(np.float32)


def solve_ridge_gcv(
    spectrum: Spectrum, cross: np.ndarray, squares: np.ndarray, n_samples: int, penalties: np.ndarray
) -> np.ndarray:
    """Minimise |y - w X|^2 + penalty |w|^2 for each target y, and return w with shape (n_targets, n_inputs).

    Each target's penalty is the one of `penalties` that minimises the generalised cross-validation error,
    RSS / (residual degrees of freedom)^2. `spectrum` is the eigendecomposition of `gram`.
    """
    vectors = spectrum.vectors.astype(np.float32)
    rotated = cross @ vectors
    explained_squares = rotated**2 * spectrum.invert_values(FLOAT32_TOLERANCE).astype(np.float32)
    shrinkage = spectrum.values[:, None] / (spectrum.values[:, None] + penalties)
    ols_rss = np.maximum(squares - explained_squares.sum(axis=1), 0)
    rss = ols_rss[:, None] + explained_squares @ ((1 - shrinkage) ** 2).astype(np.float32)
    # One extra degree of freedom is subtracted, or a fit that interpolates would have the lowest error.
    residual_dof = np.maximum(n_samples - 2 - shrinkage.sum(axis=0), 1e-3)
    best_penalties = penalties[np.argmin(rss / residual_dof**2, axis=1)]
    rotated /= spectrum.values.astype(np.float32) + best_penalties.astype(np.float32)[:, None]
    return rotated @ vectors.T


def solve_forward_selection(
    gram: np.ndarray, cross: np.ndarray, squares: np.ndarray, n_samples: int, n_selected: int, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily select for each target the `n_selected` inputs that reduce its residual sum of squares most.

    A step with statistic z is scaled by max(0, 1 - `threshold` / z^2), to correct for selection bias.
    Return the indices and the weights of the selected inputs, each of shape (n_targets, n_selected).
    """
    n_selected = min(n_selected, len(gram), max(n_samples - 2, 1))
    gram = gram.astype(np.float32)
    indices, weights = np.empty((len(cross), n_selected), np.int32), np.empty((len(cross), n_selected), np.float32)
    min_variance = MIN_UNEXPLAINED_FRACTION * gram.diagonal() + 1e-20

    def solve_chunk(targets: slice) -> None:
        residual_cross = cross[targets].copy()
        rows = np.arange(len(residual_cross))
        variance = np.tile(gram.diagonal(), (len(rows), 1))  # Of each input, given the selected inputs.
        cholesky = np.zeros((len(rows), n_selected, len(gram)), np.float32)
        steps, inverse_pivots = np.empty((2, len(rows), n_selected), np.float32)
        for step in range(n_selected):
            clipped_variance = np.maximum(variance, min_variance)
            best = indices[targets, step] = (np.square(residual_cross) / clipped_variance).argmax(axis=1)
            inverse_pivots[:, step] = (variance[rows, best] > min_variance[best]) / clipped_variance[rows, best] ** 0.5
            cholesky_row = gram[best] - (cholesky[rows, :step, best][:, None] @ cholesky[:, :step])[:, 0]
            cholesky_row *= inverse_pivots[:, step, None]
            cholesky[:, step] = cholesky_row
            steps[:, step] = residual_cross[rows, best] * inverse_pivots[:, step]
            residual_cross -= steps[:, step, None] * cholesky_row
            variance -= np.square(cholesky_row)
        noise = np.maximum(squares[targets] - (steps**2).sum(axis=1), 0) / max(n_samples - 1 - n_selected, 1)
        steps *= np.maximum(1 - threshold * noise[:, None] / np.maximum(steps**2, 1e-20), 0)
        triangle = np.take_along_axis(cholesky, indices[targets][:, None], axis=2)
        for step in reversed(range(n_selected)):  # Back substitution.
            solved_sum = (triangle[:, step, step + 1 :] * weights[targets, step + 1 :]).sum(axis=1)
            weights[targets, step] = (steps[:, step] - solved_sum) * inverse_pivots[:, step]

    map_row_chunks(solve_chunk, (len(cross), len(gram) * max(n_selected // 4, 1)))
    return indices, weights


def apply_sparse_weights(indices: np.ndarray, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return the prediction of a `solve_forward_selection` model from `inputs`, with shape (n_targets, n_samples)."""
    from scipy.sparse import csr_array

    row_starts = np.arange(len(indices) + 1) * indices.shape[1]
    matrix = csr_array((weights.ravel(), indices.ravel(), row_starts), shape=(len(indices), len(inputs)))
    matrix.check_format()  # `indices` may come from a file, and the product does not check bounds.
    return matrix @ inputs
