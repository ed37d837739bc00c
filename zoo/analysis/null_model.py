"""The contrast of a treatment with its controls, and the same contrast for controls that are left out in turn.

Wells are first standardised by their plate's median and MAD, and clipped. That step ignores which wells are controls,
so under the null hypothesis treated and control wells remain exchangeable. A scale that was estimated from the
controls would make them look less variable than any other well.

A treatment with k_p of its k wells on plate p, which has m_p controls, has the contrast

    v = sum_p (k_p / k) (mean of its wells on p - mean of the controls on p).

Its variance is V = sum_p a_p^2 times that of a well, with a_p^2 = (k_p / k)^2 (1 / k_p + 1 / m_p). With r_pj the
residual of control j from its plate's mean, which is proportional to its leave-one-out residual,

    u_j = sum_p a_p r_pj / sqrt(m_p - 1)

is a cluster-robust sample of the null: sum_j u_j u_j' is an unbiased estimate of the covariance of v, for any number of
replicates. If the treatment keeps its position from plate to plate, a cluster j is a position, so that u_j carries the
effect of a position as v does. Otherwise each control is its own cluster.

Neighbouring wells are alike too. If a treatment's replicates are neighbours, each r_pj is therefore replaced by the
mean over control j and its nearest controls, scaled to the same variance under independence.

One contaminated or failed control would inflate the null's variance and hide every effect, so gross outliers are
excluded from both v and u_j.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zoo.analysis.outliers import find_outliers
from zoo.messages import format_count, format_truncated_list
from zoo.perturbation.consensus import MAD_TO_SD, compute_median
from zoo.perturbation.controls import WHOLE_PLATE
from zoo.perturbation.counts import thin_counts
from zoo.perturbation.plates import Plates

MAX_STANDARDISED_VALUE = 3  # single wells have isolated large values that do not replicate
THINNING_QUANTILE = 0.05  # of a plate's depths. Thinning to the minimum would let one failed well discard most reads.
MIN_SCALE = 0.01  # in log2 units
MIN_CONTROL_COUNT = 5  # fewer cannot reach any usual threshold, except by their own chance agreement
MAX_NEIGHBOUR_DISTANCE = 1.5  # in wells, so diagonal ones count
# Overlapping windows of w among m controls are worth about WINDOW_EFFICIENCY * m / w independent ones.
WINDOW_EFFICIENCY = 1.4
MIN_WINDOW_COUNT = 6  # independent ones; windows are made smaller than the number of replicates to keep this many
MAX_CLUSTER_COUNT = 384  # more independent controls are merged, which costs only surplus degrees of freedom
MAX_OUTLIER_FRACTION = 1 / 4  # of a plate's controls. More are a subpopulation, to which treated wells may belong too.
MAX_LISTED_WELL_COUNT = 20

log = logging.getLogger("genezoo")


class ReplicateLayout(NamedTuple):
    """How a treatment's wells are spread over plates. Treatments with the same layout have the same null."""

    comparison_indices: tuple[int, ...]
    well_counts: tuple[int, ...]
    shares_position: bool
    has_neighbours: bool


@dataclass(frozen=True, eq=False)
class NullSample:
    contrasts: np.ndarray  # (n_clusters, n_measured); each row is scaled to the variance of a treatment's contrast
    weights: np.ndarray  # (n_clusters,), with a sum of 1
    degrees_of_freedom: float
    is_averaged: bool  # over neighbouring controls


class NullModel:
    """Computes contrasts, in standardised units, for the wells of `plates`.

    `eigenvectors` is (n_measured, n_components). `controls` has each comparison's controls, without excluded outliers.
    """

    def __init__(self, plates: Plates, eigenvectors: np.ndarray) -> None:
        self.plates, self.design = plates, plates.design
        self.positions = self.design.metadata.get_positions(self.design.plates)
        if plates.size_factors is not None:
            wells = (np.r_[comparison.controls, comparison.treated] for comparison in self.design.comparisons)
            self.depths = np.array([np.quantile(plates.size_factors[each], THINNING_QUANTILE) for each in wells])
        self.controls: list[np.ndarray] = []
        parameters, excluded_outliers, retained_outliers = [], set[int](), set[int]()
        for index, comparison in enumerate(self.design.comparisons):
            median, scale, standardised = self._fit_standardisation(index)
            is_excluded = np.zeros(len(standardised), bool)
            if comparison.control_type != WHOLE_PLATE and MAX_OUTLIER_FRACTION * len(standardised) >= 1:
                is_outlier = find_outliers(standardised, eigenvectors)
                is_excluded = is_outlier & (is_outlier.mean() <= MAX_OUTLIER_FRACTION)
                excluded_outliers.update(comparison.controls[is_excluded])
                retained_outliers.update(comparison.controls[is_outlier & ~is_excluded])
            self.controls.append(comparison.controls[~is_excluded])
            parameters.append((median, scale, standardised[~is_excluded].mean(axis=0)))
        self.medians, self.scales, self.control_means = np.array(parameters).swapaxes(0, 1)
        self._warn_about_outliers(excluded_outliers, "The tests of activity and pathways exclude them.")
        self._warn_about_outliers(
            retained_outliers,
            f"They are over {MAX_OUTLIER_FRACTION:.0%} of their plate's controls, so the tests "
            "include them and lose power. If they failed, omit them from `samples=`.",
        )

    def get_layout(self, wells: np.ndarray) -> ReplicateLayout:
        indices, counts = np.unique(self.design.comparison_indices[wells], return_counts=True)
        shares_position = has_neighbours = False
        if self.positions is not None:
            positions, comparisons = self.positions[wells], self.design.comparison_indices[wells]
            distances = np.abs(positions - positions[:, None])
            shares_position = len(set(positions)) < len(wells)
            is_neighbour = (
                (distances > 0) & (distances < MAX_NEIGHBOUR_DISTANCE) & (comparisons == comparisons[:, None])
            )
            has_neighbours = bool(is_neighbour.any(axis=1).mean() > 0.5)
        return ReplicateLayout(tuple(indices.tolist()), tuple(counts.tolist()), shares_position, has_neighbours)

    def compute_contrast(self, wells: np.ndarray) -> np.ndarray:
        """Return v for the replicates `wells`, shape (n_measured,)."""
        return self._compute_residuals(wells, self.design.comparison_indices[wells]).mean(axis=0)

    def build_null_sample(self, layout: ReplicateLayout) -> NullSample | None:
        """Return the left-out controls for `layout`, or None if they are too few or do not vary."""
        comparisons = [self.design.comparisons[index] for index in layout.comparison_indices]
        control_counts = np.array([len(self.controls[index]) for index in layout.comparison_indices])
        well_counts = np.array(layout.well_counts)
        if control_counts.min() < 2 or any(each.control_type == WHOLE_PLATE for each in comparisons):
            return None
        controls = np.concatenate([self.controls[index] for index in layout.comparison_indices])
        if layout.shares_position and self.positions is not None:
            clusters = np.unique(self.positions[controls], return_inverse=True)[1]
        else:
            clusters = np.arange(len(controls)) % max(MAX_CLUSTER_COUNT, int(control_counts.max()))
        is_member = np.zeros((len(comparisons), clusters.max() + 1))
        is_member[np.repeat(np.arange(len(comparisons)), control_counts), clusters] = 1

        variances = np.square(well_counts / well_counts.sum()) * (1 / well_counts + 1 / control_counts)  # a_p^2
        degrees_of_freedom = _compute_degrees_of_freedom(is_member, variances)
        if round(degrees_of_freedom) < MIN_CONTROL_COUNT - 1:
            return None
        max_window = min(well_counts.max(), int(WINDOW_EFFICIENCY * control_counts.min() / MIN_WINDOW_COUNT))
        if (window := max_window if layout.has_neighbours else 1) > 1:
            degrees_of_freedom = (degrees_of_freedom + 1) * WINDOW_EFFICIENCY / window - 1
        sums = np.zeros((is_member.shape[1], self.medians.shape[1]), np.float32)
        plate_clusters = np.split(clusters, np.cumsum(control_counts)[:-1])
        for index, rows, variance in zip(layout.comparison_indices, plate_clusters, variances, strict=True):
            plate_controls = self.controls[index]
            residuals = self._compute_residuals(plate_controls, index)
            if window > 1 and self.positions is not None:
                residuals = _average_neighbours(residuals, self.positions[plate_controls], window)
            sums[rows] += np.sqrt(variance / (len(rows) - 1)) * residuals
        if np.abs(sums).max() < 1e-5:  # rounding error
            return None
        weights = (variances / control_counts) @ is_member / variances.sum()
        return NullSample(sums / np.sqrt(weights, dtype=np.float32)[:, None], weights, degrees_of_freedom, window > 1)

    def _fit_standardisation(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each gene's median and scale over a comparison's wells, and the standardised controls."""
        comparison = self.design.comparisons[index]
        values = self._read_wells(np.r_[comparison.controls, comparison.treated], index)
        median = compute_median(values)
        variances = np.nan_to_num(np.square(MAD_TO_SD * compute_median(np.abs(values - median))))
        scale = np.sqrt((variances + variances.mean()) / 2).clip(MIN_SCALE)  # shrunk, since few wells give a noisy MAD
        return median, scale, _standardise(values[: len(comparison.controls)], median, scale)

    def _warn_about_outliers(self, wells: set[int], consequence: str) -> None:
        if wells:
            metadata = self.design.metadata
            names = format_truncated_list(metadata.table.index[sorted(wells)], MAX_LISTED_WELL_COUNT)
            log.warning(
                f"{metadata.path}: found gross outliers, which may be contaminated or failed: "
                f"{format_count(len(wells), 'control well')} ({names}). {consequence}"
            )

    def _read_wells(self, wells: np.ndarray, comparisons: np.ndarray | int) -> np.ndarray:
        """Return the expression of `wells`. Counts are thinned to one depth, or shallow wells would look active."""
        values, size_factors = self.plates.read(wells), self.plates.size_factors
        if size_factors is None:
            return values
        depths, ids = np.broadcast_to(self.depths[comparisons], len(wells)), self.design.metadata.table.index[wells]
        return np.array(list(map(thin_counts, values, size_factors[wells], depths, ids, strict=True)))

    def _compute_residuals(self, wells: np.ndarray, comparisons: np.ndarray | int) -> np.ndarray:
        standardised = _standardise(
            self._read_wells(wells, comparisons), self.medians[comparisons], self.scales[comparisons]
        )
        return standardised - self.control_means[comparisons]


def _standardise(values: np.ndarray, median: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return clipped z-scores. Missing values become 0, and a well's other values grow to keep its variance."""
    z_scores = ((values - median) / scale).clip(-MAX_STANDARDISED_VALUE, MAX_STANDARDISED_VALUE)
    is_observed = np.isfinite(z_scores)
    return np.where(is_observed, z_scores, 0) / np.sqrt(is_observed.mean(axis=1, keepdims=True, dtype=np.float32))


def _average_neighbours(residuals: np.ndarray, positions: np.ndarray, window: int) -> np.ndarray:
    """Return each well's mean over the `window` wells nearest to it, with the variance of a single residual."""
    distances, count = np.abs(positions - positions[:, None]), len(positions)
    tie_breakers = np.broadcast_arrays(-positions.real, -positions.imag, distances)
    nearest = np.lexsort(tie_breakers)[:, :window]
    return residuals[nearest].mean(axis=1) * np.sqrt((count - 1) / (count / window - 1))


def _compute_degrees_of_freedom(is_member: np.ndarray, variances: np.ndarray) -> float:
    """Return Satterthwaite's tr(G)^2 / tr(G^2), where G is the covariance of the u_j for independent wells.

    `is_member` is plates x clusters. G = sum_p a_p^2 H_p / (m_p - 1), and H_p centres the clusters of plate p.
    """
    counts, overlaps = is_member.sum(axis=1), is_member @ is_member.T
    traces = overlaps * (1 - 1 / counts - 1 / counts[:, None]) + np.square(overlaps) / np.outer(counts, counts)
    coefficients = variances / (counts - 1)
    return float(variances.sum() ** 2 / (coefficients @ traces @ coefficients))
