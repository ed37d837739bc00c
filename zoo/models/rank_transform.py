"""The per-gene transform of targets to normal scores, and its inverse. Matrices have shape (n_genes, n_samples).

ScoreRaw is a rank correlation and expression is heavy-tailed, so most families score higher when fitted to ranks.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from zoo.chunks import get_strided_slice
from zoo.parallel import map_row_chunks

MAX_SAMPLE_COUNT = 5000  # The number of samples from which a gene's distribution is estimated.
BIN_COUNT = 2048  # Per gene. A bin is narrower than the .01 to which files round expression.
KNOTS = np.linspace(-3.2, 3.2, 65, dtype=np.float32)  # The normal scores at which quantiles are tabulated.
TAIL_KNOT_COUNT = 16  # A tail's slope is averaged over this many knots, as the last few depend on one or two samples.
TIE_BREAK_SLOPE = 0.002  # In standard deviations. It keeps the inverse strictly increasing where training values tie.


def compute_normal_scores(targets: np.ndarray) -> np.ndarray:
    """Return the normal score of each value's average rank in its row. Ranks come from a histogram, not a full sort."""
    subsample = _sort_subsample(targets)
    n_samples = subsample.shape[1]
    n_outliers = n_samples // 1000  # Excluded from the range, so that they do not widen the bins.
    low, high = subsample[:, [n_outliers]], subsample[:, [-1 - n_outliers]]
    bins_per_unit = (BIN_COUNT - 1) / np.where(high > low, high - low, 1)
    row_offsets = np.arange(0, len(targets) * BIN_COUNT, BIN_COUNT)[:, None]

    def get_flat_bins(values: np.ndarray) -> np.ndarray:
        positions = values - low
        positions *= bins_per_unit
        return np.add(positions.clip(0, BIN_COUNT - 1, out=positions).astype(np.int32), row_offsets)

    counts = np.bincount(get_flat_bins(subsample).ravel(), minlength=len(targets) * BIN_COUNT).reshape(-1, BIN_COUNT)
    bin_scores = _make_score_table(n_samples).take(2 * counts.cumsum(axis=1) - counts)
    return bin_scores.take(get_flat_bins(targets), mode="clip")


def _sort_subsample(targets: np.ndarray) -> np.ndarray:
    return np.sort(targets[:, get_strided_slice(targets.shape[1], MAX_SAMPLE_COUNT)], axis=1)


@cache
def _make_score_table(n_samples: int) -> np.ndarray:
    """Return the normal scores of `n_samples` samples, indexed by twice the average rank."""
    return ndtri(np.arange(2 * n_samples + 1).clip(1, 2 * n_samples - 1) / (2 * n_samples)).astype(np.float32)


def compute_quantiles(targets: np.ndarray) -> np.ndarray:
    """Return each row's value at the normal scores `KNOTS`, extrapolated linearly beyond its extreme samples."""
    subsample = _sort_subsample(targets)
    n_samples = subsample.shape[1]

    def interpolate(scores: np.ndarray) -> np.ndarray:
        positions = (ndtr(scores) * n_samples - 0.5).clip(0, n_samples - 1)
        left = np.minimum(positions.astype(int), n_samples - 2)
        return subsample[:, left] + (positions - left) * (subsample[:, left + 1] - subsample[:, left])

    clipped_knots = KNOTS.clip(*_make_score_table(n_samples)[[0, -1]])
    quantiles = interpolate(clipped_knots)
    relative_excess = 2 * (KNOTS - clipped_knots) / np.where(clipped_knots == KNOTS, 1, clipped_knots)
    quantiles += (quantiles - interpolate(clipped_knots / 2)) * relative_excess
    return quantiles + TIE_BREAK_SLOPE * subsample.std(axis=1, keepdims=True) * (KNOTS - KNOTS[0])


def invert_normal_scores(scores: np.ndarray, quantiles: np.ndarray, extrapolate: bool = False) -> np.ndarray:
    """Return each gene's `quantiles`, of shape (n_genes, len(KNOTS)), interpolated at its `scores`.

    Beyond the outer knots, the result continues with the slope of the tail if `extrapolate`, and is otherwise constant.
    """
    values, knots_per_unit = np.empty(scores.shape, np.float32), (len(KNOTS) - 1) / (KNOTS[-1] - KNOTS[0])

    def interpolate_rows(genes: slice) -> None:
        outer, inner = quantiles[genes][:, [0, -1]], quantiles[genes][:, [TAIL_KNOT_COUNT, -1 - TAIL_KNOT_COUNT]]
        padding = outer + extrapolate * (outer - inner) / TAIL_KNOT_COUNT
        table = np.hstack([padding[:, :1], quantiles[genes], padding[:, 1:]], dtype=np.float32)
        positions = scores[genes] * knots_per_unit
        positions += 1 - KNOTS[0] * knots_per_unit
        left = np.floor(positions.clip(0, len(KNOTS)))
        positions -= left
        flat_indices = np.add(left.astype(np.int32), np.arange(0, table.size, table.shape[1])[:, None])
        positions *= np.diff(table.ravel()).take(flat_indices, mode="clip")
        np.add(positions, table.take(flat_indices, mode="clip"), out=values[genes])

    map_row_chunks(interpolate_rows, scores.shape)
    return values
