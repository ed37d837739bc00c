"""Distributions of values within samples, and monotone maps between distributions.

Matrices have shape (n_genes, n_samples) and may contain NaN. A quantile vector is a sample's sorted values.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from zoo.chunks import get_strided_slice
from zoo.metrics.ranks import compute_centred_ranks, compute_unit_ranks
from zoo.parallel import map_row_chunks

MAX_SUMMARY_SAMPLES = 1000  # enough for a median or a mean over a batch
# Single quantiles are noisy, so a map is fitted to their means in bins. The bins are narrow in the tails, where a
# platform's background and saturation bend the map.
BIN_EDGES = ndtr(np.linspace(-2.7, 2.7, 25))
GRID_SIZE = 48


def subsample_columns(values: np.ndarray, max_count: int = MAX_SUMMARY_SAMPLES) -> np.ndarray:
    """Return a view of at most `max_count` evenly spaced columns."""
    return values[:, get_strided_slice(values.shape[1], max_count)]


def compute_sample_quantiles(values: np.ndarray) -> np.ndarray:
    """Return each column sorted. A column with NaN is interpolated to the full length."""
    quantiles = np.sort(np.ascontiguousarray(values.T), axis=1)
    for sample in np.flatnonzero(np.isnan(quantiles[:, -1])):
        observed = quantiles[sample, ~np.isnan(quantiles[sample])]
        positions = np.linspace(0, len(observed) - 1, len(values))
        quantiles[sample] = np.interp(positions, np.arange(len(observed)), observed)
    return quantiles.T


def compute_mean_quantiles(values: np.ndarray) -> np.ndarray:
    """Return the mean quantile vector of a subsample, of shape (n_genes,)."""
    return compute_sample_quantiles(subsample_columns(values)).mean(axis=1)


def compute_positive_std(values: np.ndarray) -> float:
    """Return the standard deviation of all values, floored so that it can be a divisor."""
    return max(float(values.std()), 1e-6)


def compute_quantile_distance(values: np.ndarray, quantiles: np.ndarray) -> float:
    """Return the median RMS difference between a sample's quantile vector and `quantiles`, in SDs of `quantiles`."""
    differences = compute_sample_quantiles(subsample_columns(values)) - quantiles[:, None]
    return float(np.median(np.sqrt((differences**2).mean(axis=0))) / compute_positive_std(quantiles))


def compute_sample_ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks of shape (n_samples, n_genes) whose dot products are Spearman correlations between samples.

    A missing value gets its sample's median rank.
    """
    is_missing = np.isnan(values)
    imputed = np.where(is_missing, np.nanmedian(values, axis=0), values) if is_missing.any() else values
    return compute_unit_ranks(imputed.T)


def quantile_normalise(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return `values` with each one replaced by the element of `quantiles` that has its rank in its sample."""
    is_missing, positions = np.isnan(values), np.arange(len(quantiles))
    ranks = compute_centred_ranks(np.where(is_missing, np.inf, values).T).T + (len(values) - 1) / 2
    if is_missing.any():
        ranks *= (len(quantiles) - 1) / np.maximum((~is_missing).sum(axis=0, dtype=np.float32) - 1, 1)
        return np.where(is_missing, np.nan, np.interp(ranks, positions, quantiles).astype(np.float32, order="C"))
    # Average ranks are multiples of 1/2, so a lookup table replaces the interpolation.
    table = np.interp(np.arange(2 * len(quantiles)) / 2, positions, quantiles).astype(np.float32)
    return table.take((2 * ranks).astype(np.intp, order="C"))


def impute_row_means(values: np.ndarray) -> np.ndarray:
    """Return `values` with each NaN replaced by the mean of its row, or by 0 if the row has no value."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    return np.where(is_missing, np.ma.masked_invalid(values).mean(axis=1, keepdims=True).filled(0), values)


def compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Return the median of each row's observed values, of shape (n_genes, 1). It is NaN if the row has none."""
    ordered, counts = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    return np.take_along_axis(ordered, np.hstack([(counts - 1) // 2, counts // 2]), axis=1).mean(axis=1, keepdims=True)


def compute_mean_gene_correlation(predicted: np.ndarray, observed: np.ndarray) -> float:
    """Return the mean over genes of the Spearman correlation across samples."""
    ranks = [compute_unit_ranks(impute_row_means(values)) for values in (predicted, observed)]
    return float(np.vecdot(*ranks).mean())


@dataclass(frozen=True)
class QuantileMap:
    """Monotone piecewise-linear functions on the grid `start + step * i`, extrapolated linearly beyond it."""

    start: float
    step: float
    values: np.ndarray  # (n_maps, GRID_SIZE): one map for each sample, or one for all

    @classmethod
    def from_quantiles(cls, source: np.ndarray, targets: np.ndarray) -> QuantileMap:
        """Return the maps from the quantile vector `source` to `targets`, of shape (n_genes,) or (n_genes, n_maps)."""
        targets = targets.reshape(len(source), -1)
        bin_starts = np.unique(np.append(0, BIN_EDGES * len(source)).astype(int))
        bin_sizes = np.diff(bin_starts, append=len(source))
        source_means = np.add.reduceat(source, bin_starts) / bin_sizes
        target_means = np.add.reduceat(targets, bin_starts).T / bin_sizes
        low, high = source_means[[0, -1]]
        step = max(float(high - low), 1e-6) / (GRID_SIZE - 3)
        grid = low + step * np.arange(-1, GRID_SIZE - 1)
        interpolation = np.array([np.interp(grid, source_means, row) for row in np.eye(len(source_means))])
        extrapolation = np.outer(targets.std(axis=0) / compute_positive_std(source), grid - grid.clip(low, high))
        return cls(float(grid[0]), step, (target_means @ interpolation + extrapolation).astype(np.float32))

    @classmethod
    def from_matrices(cls, source: np.ndarray, target: np.ndarray) -> QuantileMap:
        """Return the map between the mean quantile vectors of two matrices of the same genes."""
        return cls.from_quantiles(compute_mean_quantiles(source), compute_mean_quantiles(target))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the mapped values as float32. NaN is preserved."""
        mapped, slopes = np.empty(values.shape, np.float32), np.diff(self.values, append=self.values[:, -1:])
        map_offsets = np.arange(0, self.values.size, GRID_SIZE, dtype=np.int32)

        def interpolate(genes: slice) -> None:
            position = (values[genes] - self.start) / self.step
            left = np.fmin(np.fmax(np.floor(position), 0), GRID_SIZE - 2)
            index = left.astype(np.int32) + map_offsets
            mapped[genes] = self.values.take(index, mode="clip") + (position - left) * slopes.take(index, mode="clip")

        map_row_chunks(interpolate, values.shape)
        return mapped
