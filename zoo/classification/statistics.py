"""Per-gene and per-class statistics of (n_samples, n_genes) matrices."""

import numpy as np

from zoo.chunks import split_into_chunks

CHUNK_VALUE_COUNT = 1_000_000  # bounds the temporary arrays of a pass over a whole study


def get_row_chunks(values: np.ndarray) -> list[slice]:
    """Return slices that cover the rows of `values`, with about CHUNK_VALUE_COUNT values each."""
    return split_into_chunks(len(values), CHUNK_VALUE_COUNT // max(values.shape[1], 1))


def encode_one_hot(codes: np.ndarray) -> np.ndarray:
    """Return a boolean matrix of shape (n_samples, codes.max() + 1) that is True at [i, codes[i]]."""
    return codes[:, None] == np.arange(codes.max() + 1)


def compute_class_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the means of the classes that occur in `codes`, in order, with shape (n_classes, n_genes)."""
    one_hot = codes[:, None] == np.unique(codes)
    return (one_hot / one_hot.sum(axis=0)).astype(values.dtype).T @ values


def compute_variances(values: np.ndarray) -> np.ndarray:
    """Return `values.var(axis=0)` in float64, without a temporary copy of `values`."""
    mean = values.mean(axis=0, dtype=float).astype(values.dtype)
    deviations = (values[rows] - mean for rows in get_row_chunks(values))
    return np.sum([np.einsum("ij,ij->j", chunk, chunk) for chunk in deviations], axis=0, dtype=float) / len(values)


def find_varying_genes(values: np.ndarray) -> np.ndarray:
    """Return a mask of the genes that have at least two distinct values, NaN aside."""
    return np.fmin.reduce(values) < np.fmax.reduce(values)


def compute_median_std(values: np.ndarray) -> float:
    """Return the median standard deviation of the genes that vary, or 1 if none does."""
    variances = compute_variances(values)[find_varying_genes(values)]
    return float(np.median(np.sqrt(variances))) if variances.size else 1.0


def compute_moderated_scale(variances: np.ndarray, moderation: float) -> np.ndarray:
    """Return each gene's standard deviation plus `moderation` times their median, or 1 for a constant gene."""
    stds, is_varying = np.sqrt(variances), variances > 0
    return np.where(is_varying, stds + moderation * np.median(stds[is_varying] if is_varying.any() else 0), 1)


class Standardised:
    """A copy of `values` in which each gene is centred and divided by `compute_moderated_scale`."""

    def __init__(self, values: np.ndarray, moderation: float = 0) -> None:
        self.mean = values.mean(axis=0, dtype=float).astype(values.dtype)
        self.values = values - self.mean
        variances = np.einsum("ij,ij->j", self.values, self.values) / len(values)
        self.scale = compute_moderated_scale(variances, moderation)
        self.values /= self.scale
        self.variances = variances / self.scale**2  # of `self.values`
