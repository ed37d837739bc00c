"""Tests of each treatment against left-out controls: whether it is active, and which gene sets it changes.

A contrast is split into a coordinated part, along the leading eigenvectors of the model's covariance, and a residual
part. Wells differ in their level of noise, which the residual part measures, so both tests divide by it.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import stdtr

from zoo.analysis.fdr import FDR, adjust_p_values
from zoo.analysis.null_model import MIN_CONTROL_COUNT, NullModel, NullSample, ReplicateLayout
from zoo.analysis.outliers import TINY, compute_log_sizes
from zoo.data.stores import FileStore, get_chunk_slices
from zoo.data.temporary_store import open_temporary_store, read_rows
from zoo.messages import format_truncated_list
from zoo.perturbation.plates import Plates

MAX_EIGENVECTOR_COUNT = 200
GENES_PER_EIGENVECTOR = 5
COORDINATION_WEIGHT = 0.8  # its share of the error rate; the rest detects changes that the model does not know
# Single vehicle wells have heavy tails. At an excess kurtosis of 1, a variance has this share of its usual df.
EFFECTIVE_DF_FRACTION = 2 / 3
MAX_NULL_POINT_COUNT = 400
CHANGE_COLUMNS = ["coordinated_change", "residual_change"]

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class Significance:
    """`activity` has one row per signature, and `null_points` the `CHANGE_COLUMNS` of left-out controls."""

    activity: pd.DataFrame
    null_points: pd.DataFrame
    gene_set_store: FileStore  # signatures x gene sets

    def read_gene_set_p_values(self, signature_indices: np.ndarray) -> np.ndarray:
        """Return two-sided p-values, shape (len(signature_indices), n_sets). They are NaN for untested signatures."""
        return read_rows(self.gene_set_store, signature_indices)


@dataclass(frozen=True, eq=False)
class _Statistics:
    """Statistics of contrasts, with one row per contrast."""

    log_sizes: np.ndarray  # (n, 2): of the coordinated and the residual part
    gene_set_scores: np.ndarray  # (n, n_sets), divided by the size of the residual part

    @classmethod
    def from_contrasts(
        cls, contrasts: np.ndarray, eigenvectors: np.ndarray, gene_set_weights: np.ndarray
    ) -> _Statistics:
        log_sizes = compute_log_sizes(contrasts, eigenvectors)
        return cls(log_sizes, contrasts @ gene_set_weights.T / np.exp(log_sizes[:, 1:]))


class _NullDistribution:
    """The moments of the left-out controls' statistics, and the t-tests against them."""

    def __init__(self, statistics: _Statistics, sample: NullSample) -> None:
        weights, self.degrees_of_freedom = sample.weights, sample.degrees_of_freedom
        self.df_fraction = 1 if sample.is_averaged else EFFECTIVE_DF_FRACTION
        self.mean = weights @ statistics.log_sizes
        self.deviations = statistics.log_sizes - self.mean
        variables = np.c_[self.deviations @ [1, -1], self.deviations[:, 1]]
        self.scatter = (self.degrees_of_freedom + 1) * (variables.T * weights) @ variables + TINY * np.eye(2)
        self.gene_set_std = np.sqrt(weights @ np.square(statistics.gene_set_scores)) + TINY

    def test_activity(self, deviations: np.ndarray) -> np.ndarray:
        """Return one p-value for each row of `deviations`, the log sizes less the null's mean.

        One prediction test is of the ratio of the coordinated to the residual part. The other is of the residual part,
        regressed on that ratio, which makes the two independent. They are combined by weighted Sidak correction.
        """
        df, (ratio_scatter, cross), residual_scatter = self.degrees_of_freedom, self.scatter[0], self.scatter[1, 1]
        ratios, slope, inflation = deviations @ [1, -1], cross / ratio_scatter, 1 + 1 / (df + 1)
        ratio_t = ratios / np.sqrt(inflation * ratio_scatter / df)
        residual_variance = max(residual_scatter - slope * cross, TINY) / (df - 1)
        residual_t = (deviations[:, 1] - slope * ratios) / np.sqrt(
            residual_variance * (inflation + ratios**2 / ratio_scatter)
        )
        p_values = stdtr(self.df_fraction * np.array([df, df - 1]), -np.c_[ratio_t, residual_t]).clip(max=1 - TINY)
        return -np.expm1((np.log1p(-p_values) / [COORDINATION_WEIGHT, 1 - COORDINATION_WEIGHT]).max(axis=1))

    def test_gene_sets(self, scores: np.ndarray) -> np.ndarray:
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(scores) / self.gene_set_std)


def count_eigenvectors(gene_count: int) -> int:
    """Return how many leading eigenvectors make up the coordinated part of `gene_count` measured genes."""
    return min(MAX_EIGENVECTOR_COUNT, max(1, gene_count // GENES_PER_EIGENVECTOR))


@contextmanager
def compute_significance(
    plates: Plates, names: pd.Index, eigenvectors: np.ndarray, gene_set_weights: np.ndarray
) -> Iterator[Significance]:
    """Yield the tests of each signature of `plates`. The gene sets' p-values stay on disk until the block ends.

    `eigenvectors` is (n_measured, n_components). `gene_set_weights`, (n_sets, n_measured), maps the measured changes to
    the score of each set.
    """
    model, groups = NullModel(plates, eigenvectors), plates.design.replicates.groups
    layouts = list(map(model.get_layout, groups))
    deviations, p_values = np.full((len(groups), 2), np.nan), np.full(len(groups), np.nan)

    @cache
    def fit_null(layout: ReplicateLayout) -> _NullDistribution | None:
        if (sample := model.build_null_sample(layout)) is None:
            return None
        statistics = _Statistics.from_contrasts(sample.contrasts, eigenvectors, gene_set_weights)
        return _NullDistribution(statistics, sample)

    def iter_gene_set_p_values() -> Iterator[np.ndarray]:
        """Also fill in `deviations` and `p_values`."""
        for chunk in get_chunk_slices(len(groups), 4 * sum(gene_set_weights.shape)):
            contrasts = np.array([model.compute_contrast(wells) for wells in groups[chunk]])
            statistics = _Statistics.from_contrasts(contrasts, eigenvectors, gene_set_weights)
            gene_set_p_values = np.full(statistics.gene_set_scores.shape, np.nan)
            rows_by_layout: dict[ReplicateLayout, list[int]] = {}
            for row, layout in enumerate(layouts[chunk]):
                rows_by_layout.setdefault(layout, []).append(row)
            for layout, rows in rows_by_layout.items():
                if null := fit_null(layout):
                    deviations[chunk][rows] = statistics.log_sizes[rows] - null.mean
                    p_values[chunk][rows] = null.test_activity(deviations[chunk][rows])
                    gene_set_p_values[rows] = null.test_gene_sets(statistics.gene_set_scores[rows])
            yield gene_set_p_values

    with open_temporary_store(iter_gene_set_p_values(), len(gene_set_weights)) as store:
        if (is_untested := np.isnan(p_values)).any():
            log.warning(
                f"{is_untested.sum():,} of {len(names):,} signatures have no p_value, q_value or active "
                f"({format_truncated_list(names[is_untested], 3)}). The tests need {MIN_CONTROL_COUNT} control wells "
                "that are not identical, and at least 2 on each plate. A whole plate cannot serve as their control."
            )
        q_values = adjust_p_values(p_values)
        activity = pd.DataFrame(np.exp(deviations).round(4), names, CHANGE_COLUMNS).assign(
            p_value=p_values, q_value=q_values, active=pd.arrays.BooleanArray(q_values < FDR, is_untested)
        )
        null_points, used_comparisons = [np.empty((0, 2))], set[int]()
        for layout, _ in Counter(layouts).most_common():  # each control appears once, in the commonest layout
            if (null := fit_null(layout)) and used_comparisons.isdisjoint(layout.comparison_indices):
                used_comparisons.update(layout.comparison_indices)
                null_points.append(np.exp(null.deviations))
        yield Significance(
            activity, pd.DataFrame(np.vstack(null_points)[:MAX_NULL_POINT_COUNT], None, CHANGE_COLUMNS), store
        )
