"""Per-partition statistics of a collection. Matrices have shape (n_samples, n_genes), with NaN for missing values."""

from dataclasses import dataclass

import numpy as np

QUANTILE_KNOT_COUNT = 30


@dataclass(frozen=True)
class PartitionTable:
    """One statistic for each partition and gene."""

    values: np.ndarray  # (n_partitions, n_genes), with NaN where a partition lacks the gene
    weights: np.ndarray  # (n_partitions,)

    def compute_mean(self) -> np.ndarray:
        """Return each gene's weighted mean over the partitions that have it, or 0 if none has."""
        total_weights = self.weights @ np.isfinite(self.values)
        return (self.weights @ np.nan_to_num(self.values) / np.maximum(total_weights, 1e-9)).astype(np.float32)

    def compute_deviations(self) -> np.ndarray:
        """Return the values minus `compute_mean()`, with 0 for missing values."""
        return np.nan_to_num(self.values - self.compute_mean())


def compute_column_means(values: np.ndarray) -> np.ndarray:
    """Return `np.nanmean(values, axis=0)` without its warning about empty columns."""
    counts = np.isfinite(values).sum(axis=0, dtype=np.float32)
    return np.nansum(values, axis=0) / np.where(counts, counts, np.nan)


def normalise_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to a mean square of 1. A zero row stays zero."""
    return rows / np.sqrt(compute_column_means(np.square(rows.T))).clip(1e-6)[:, None]


def normalise_quantiles(values: np.ndarray, gene_indices: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return each sample through the piecewise-linear map that gives its `gene_indices` the distribution `quantiles`.

    `quantiles` has one value for each of `gene_indices`. A sample with too few of those genes becomes NaN.
    """
    normalised = np.full_like(values, np.nan)
    for sample, output in zip(values, normalised, strict=True):
        is_observed = ~np.isnan(sample[gene_indices])
        if is_observed.sum() < QUANTILE_KNOT_COUNT:
            continue
        edges = np.linspace(0, is_observed.sum(), QUANTILE_KNOT_COUNT + 1).astype(int)
        source_knots, target_knots = (
            np.add.reduceat(np.sort(each[is_observed]), edges[:-1]) / np.diff(edges)
            for each in (sample[gene_indices], quantiles)
        )
        output[:] = np.interp(sample, source_knots, target_knots) + sample - sample.clip(*source_knots[[0, -1]])
    return normalised
