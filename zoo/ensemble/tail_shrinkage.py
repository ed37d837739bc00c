"""An invertible per-gene transform that averages each value with its rescaled rank.

Without it, heavy tails such as those of RNA-seq dominate a least-squares fit, although they hardly affect ranks.
"""

from dataclasses import dataclass

import numpy as np

from zoo.metrics.ranks import compute_unit_ranks
from zoo.models.rank_transform import KNOTS, TIE_BREAK_SLOPE, invert_normal_scores

KNOT_SCALE = 2  # In standard deviations, so that the table covers twice the range of `KNOTS`.


@dataclass(frozen=True)
class TailShrinkage:
    """The inverse of the transform. Every array has one row per gene.

    Outside the fitted range the inverse has slope 1, and is floored at zero if the fitted values were non-negative.
    If `bounds` is None, as in format 1, the inverse is constant outside that range.
    """

    mean: np.ndarray
    step: np.ndarray
    table: np.ndarray  # The original values at the transformed values `mean + step * KNOTS`.
    bounds: np.ndarray | None = None  # The transformed values at the floor, the minimum and the maximum.

    @classmethod
    def fit_transform(cls, values: np.ndarray) -> tuple[np.ndarray, TailShrinkage]:
        """Return the transformed `values`, of shape (n_genes, n_samples), and the inverse.

        The ranks are rescaled to each gene's mean and standard deviation.
        """
        mean, std = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True)
        transformed = (values + mean + std * values.shape[1] ** 0.5 * compute_unit_ranks(values)) / 2
        step = KNOT_SCALE * np.maximum(std, 1e-6)
        knots, sorted_values = mean + step * KNOTS, np.sort(transformed, axis=1)
        table = np.array([np.interp(*row) for row in zip(knots, sorted_values, np.sort(values, axis=1), strict=True)])
        minimum, maximum = np.maximum(sorted_values[:, 0], knots[:, 0]), np.minimum(sorted_values[:, -1], knots[:, -1])
        floor = minimum - (table[:, 0] if values.min() >= 0 else np.inf)
        bounds = np.stack([floor, minimum, maximum], axis=1, dtype=np.float32)
        return transformed, cls(mean, step, table.astype(np.float32) + TIE_BREAK_SLOPE * std * KNOTS, bounds)

    def inverse_transform(self, transformed: np.ndarray, genes: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the `transformed` values of `genes`, of shape (n_genes, n_samples), in the original units."""
        values = invert_normal_scores((transformed - self.mean[genes]) / self.step[genes], self.table[genes])
        if self.bounds is not None:
            floor, minimum, maximum = self.bounds[genes].T[:, :, None]
            values += np.maximum(transformed, floor) - transformed.clip(minimum, maximum)
        return values
