"""Pairwise distances and the Matern 3/2 kernel. The inputs have shape (n_samples, n_features)."""

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.parallel import map_row_chunks

MAX_MEDIAN_SAMPLE_COUNT = 1000  # Half a million distances are enough to estimate their median.
DUPLICATE_TOLERANCE = 1e-10  # A squared distance below this fraction of the mean squared norm is rounding error.


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return squared Euclidean distances, with shape (len(a), len(b))."""
    distances = a @ (-2 * b.T)
    distances += np.einsum("ij,ij->i", a, a)[:, None]
    distances += np.einsum("ij,ij->i", b, b)
    return np.maximum(distances, 0, out=distances)


def compute_median_distance(samples: np.ndarray) -> float:
    """Return the median Euclidean distance between distinct samples, or 1 if all samples are duplicates."""
    subsample = samples[get_strided_slice(len(samples), MAX_MEDIAN_SAMPLE_COUNT)].astype(np.float64)
    squared = compute_squared_distances(subsample, subsample)[np.triu_indices(len(subsample), 1)]
    nonzero = squared[squared > DUPLICATE_TOLERANCE * np.square(subsample).sum(axis=1).mean()]
    return float(np.sqrt(np.median(nonzero))) if len(nonzero) else 1.0


def compute_matern_kernel(a: np.ndarray, b: np.ndarray, length_scale: float) -> np.ndarray:
    """Return (1 + r) exp(-r) with r = sqrt(3) distance / `length_scale`, with shape (len(a), len(b))."""
    kernel = compute_squared_distances(a, b)

    def transform_rows(rows: slice) -> None:
        values = np.sqrt(kernel[rows], out=kernel[rows])
        values *= -(3**0.5) / length_scale
        decay = np.exp(values)
        np.subtract(1, values, out=values)
        values *= decay

    map_row_chunks(transform_rows, kernel.shape)
    return kernel


def centre_kernel(kernel: np.ndarray, row_means: np.ndarray) -> np.ndarray:
    """Centre a `kernel` of shape (n_training, n_samples) in feature space, and return it in float32.

    `row_means` are the row means of the training kernel. Pass a float64 kernel: dual weights are large and amplify
    any rounding error that precedes the centring.
    """
    kernel = kernel - row_means[:, None]
    return (kernel - kernel.mean(axis=0)).astype(np.float32)
