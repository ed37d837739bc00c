"""Kernel ridge on the calibration set, fitted to y_true - base_weight x (a family's base prediction)."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.ensemble.smoother import compute_out_of_fold_smoother, compute_precision
from zoo.ensemble.tail_shrinkage import TailShrinkage
from zoo.linalg.kernels import centre_kernel, compute_matern_kernel, compute_median_distance
from zoo.metrics.ranks import compute_unit_ranks

RELATIVE_LENGTH_SCALE = 1.25  # In median distances between samples.
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
BASE_WEIGHTS = (0.15, 0.3, 0.45, 0.6, 0.8)
DEFAULT_PENALTY, DEFAULT_BASE_WEIGHT = 0.1, 0.45  # Near the optimum from RNA-seq to arrays, for seen and new studies.
MIN_T_STATISTIC = 2  # Across folds, for a step away from the defaults, so that one outlying study cannot decide.
SEARCH_VALUE_COUNT = 500_000  # The number of target values on which those two hyperparameters are selected.
BASE_WEIGHT_PRIOR_STD = 0.12  # The prior standard deviation of a gene's base weight about the pooled one.
BASE_WEIGHT_SAMPLE_COUNT = 500  # Enough to outweigh that prior. The cost is quadratic in this number.
SUPPORT_QUANTILE = 0.95  # The fraction of calibration samples within the support. The others may be outliers.
MAX_EXCESS_RADIUS = 50  # Beyond any real sample, and small enough that its exponential does not overflow.
VARIANCE_FLOOR = 0.01  # Relative to the mean variance of the genes. It stabilises the ratio for nearly constant genes.


class ResidualKernelRidge:
    """The kernel of a calibration set, with the penalty and the pooled base weight selected by cross-validation.

    `landmarks` are aligned and standardised, with shape (n_landmarks, n_samples). `y_true` and `base_prediction` have
    shape (n_targets, n_samples). Per-gene scales and distributions are estimated only if the set `is_heterogeneous`.
    The attribute `targets` is `y_true` after `tail_shrinkage`, if there is one.
    """

    tail_shrinkage: TailShrinkage | None

    def __init__(
        self,
        landmarks: np.ndarray,
        y_true: np.ndarray,
        folds: np.ndarray,
        base_prediction: np.ndarray,
        is_heterogeneous: bool,
    ) -> None:
        self.points, self.folds, self.is_heterogeneous = np.ascontiguousarray(landmarks.T), folds, is_heterogeneous
        self.targets, self.tail_shrinkage = TailShrinkage.fit_transform(y_true) if is_heterogeneous else (y_true, None)
        self.length_scale = RELATIVE_LENGTH_SCALE * compute_median_distance(self.points)
        points = self.points.astype(np.float64)
        self.kernel = compute_matern_kernel(points, points, self.length_scale)
        genes = get_strided_slice(len(y_true), SEARCH_VALUE_COUNT // len(folds))
        self.penalty, self.base_weight = self._select_hyperparameters(self.targets[genes], base_prediction[genes])
        self.precision = compute_precision(self.kernel, self.penalty)
        self._smoothers: dict[int | None, np.ndarray] = {}
        self._subsample_precisions: dict[bytes, np.ndarray] = {}

    def _select_hyperparameters(self, targets: np.ndarray, base: np.ndarray) -> tuple[float, float]:
        """Return the penalty and the base weight that minimise the out-of-fold squared error of the ranks."""
        true_ranks = compute_unit_ranks(targets)
        targets, base = (values - values.mean(axis=1, keepdims=True) for values in (targets, base))
        base *= estimate_std_ratio(targets.var(axis=1), base.var(axis=1))[:, None]

        @cache
        def predict_terms(penalty: float) -> tuple[np.ndarray, np.ndarray]:
            precision = compute_precision(self.kernel, penalty)
            smoother = compute_out_of_fold_smoother(precision, self.folds, self.get_train_mask(None))[
                :, : len(precision)
            ]
            return targets @ smoother, base - base @ smoother

        @cache
        def compute_fold_errors(penalty: float, base_weight: float) -> np.ndarray:
            smoothed_targets, base_residuals = predict_terms(penalty)
            ranks = compute_unit_ranks(smoothed_targets + base_weight * base_residuals)
            return np.bincount(self.folds, ((ranks - true_ranks) ** 2).sum(axis=0))

        def select_base_weight(penalty: float) -> float:
            return _search_grid(partial(compute_fold_errors, penalty), BASE_WEIGHTS, DEFAULT_BASE_WEIGHT)

        best = _search_grid(
            lambda value: compute_fold_errors(value, select_base_weight(value)), PENALTIES, DEFAULT_PENALTY
        )
        return best, select_base_weight(best)

    def get_train_mask(self, excluded_fold: int | None) -> np.ndarray:
        """Return a boolean training mask of shape (n_samples, n_folds).

        Element [i, k] is True if sample i is in neither fold k nor `excluded_fold`.
        """
        return (self.folds[:, None] != np.arange(self.folds.max() + 1)) & (self.folds != excluded_fold)[:, None]

    def get_smoother(self, excluded_fold: int | None) -> np.ndarray:
        """Return the cached result of `compute_out_of_fold_smoother`, for models that also omit `excluded_fold`."""
        if excluded_fold not in self._smoothers:
            train_mask = self.get_train_mask(excluded_fold)
            self._smoothers[excluded_fold] = compute_out_of_fold_smoother(self.precision, self.folds, train_mask)
        return self._smoothers[excluded_fold]

    def estimate_base_weights(
        self, targets: np.ndarray, bases: np.ndarray, std_ratio: np.ndarray, is_training: np.ndarray
    ) -> np.ndarray:
        """Return the generalised least-squares slopes of `targets` on `std_ratio` x `bases`, shrunk to `base_weight`.

        `targets`, of shape (n_genes, n_samples), and `bases`, of shape (n_families, n_genes, n_samples), are centred.
        Only the samples in the mask `is_training` are used. The result has shape (n_families, n_genes).
        """
        samples = np.flatnonzero(is_training)[get_strided_slice(int(is_training.sum()), BASE_WEIGHT_SAMPLE_COUNT)]
        if (key := samples.tobytes()) not in self._subsample_precisions:
            kernel = self.kernel[np.ix_(samples, samples)]
            self._subsample_precisions[key] = compute_precision(kernel, self.penalty).astype(np.float32)
        precision, prior = self._subsample_precisions[key], self.base_weight
        targets, bases = targets.take(samples, axis=1), bases.take(samples, axis=2)
        weighted = (bases.reshape(-1, len(samples)) @ precision).reshape(bases.shape)
        squares, products = std_ratio**2 * np.vecdot(weighted, bases), std_ratio * np.vecdot(weighted, targets)
        noise = (np.vecdot(targets @ precision, targets) - 2 * prior * products + prior**2 * squares) / len(samples)
        information = squares + np.maximum(noise, 0) / BASE_WEIGHT_PRIOR_STD**2
        return prior + (products - prior * squares) / np.maximum(information, 1e-12)

    def fit(self, residuals: np.ndarray) -> dict[str, Any]:
        """Return the state for `predict_residuals`, fitted to centred `residuals` of shape (n_genes, n_samples)."""
        dual = residuals @ self.precision.astype(np.float32)
        state = {"dual": dual, "anchors": self.points, "width": self.length_scale, "level": self.kernel.mean(axis=1)}
        if self.is_heterogeneous:
            radii = _compute_radii(self.points, self.points, self.length_scale)
            state["edge"] = float(np.quantile(radii, SUPPORT_QUANTILE))
        return state


def predict_residuals(state: dict[str, Any], landmarks: np.ndarray) -> np.ndarray:
    """Return the residuals, with shape (n_genes, n_samples), for standardised `landmarks`.

    The kernel's slope decays as exp(-r), so far from the calibration samples a prediction would revert to their mean.
    Beyond the support radius `state["edge"]` that decay is divided out, and the prediction extrapolates linearly. A
    homogeneous calibration set has no such radius, because it is uninformative about distant samples.
    """
    points, samples = state["anchors"].astype(np.float64), landmarks.T.astype(np.float64)
    excess_radii = _compute_radii(points, samples, state["width"]) - state.get("edge", np.inf)
    kernel = compute_matern_kernel(points, samples, state["width"]) * np.exp(excess_radii.clip(0, MAX_EXCESS_RADIUS))
    return state["dual"] @ centre_kernel(kernel, state["level"])


def _compute_radii(points: np.ndarray, samples: np.ndarray, length_scale: float) -> np.ndarray:
    """Return the Matern kernel's r for the root mean square distance from each row of `samples` to the `points`."""
    mean_squares = ((samples - points.mean(axis=0)) ** 2).sum(axis=1) + points.var(axis=0).sum()
    return np.sqrt(3 * mean_squares) / length_scale


def estimate_std_ratio(
    target_variances: np.ndarray, base_variances: np.ndarray, pooled_variances: tuple[Any, Any] | None = None
) -> np.ndarray:
    """Return the geometric mean of each gene's ratio of standard deviations and the pooled ratio."""
    pooled_variances = pooled_variances or (target_variances.mean(), base_variances.mean())
    pooled_target, pooled_base = (np.maximum(variance, 1e-12) for variance in pooled_variances)
    ratios = (target_variances + VARIANCE_FLOOR * pooled_target) / (base_variances + VARIANCE_FLOOR * pooled_base)
    return (ratios * (pooled_target / pooled_base)) ** 0.25


def _search_grid(compute_fold_errors: Callable[[float], np.ndarray], grid: Sequence[float], start: float) -> float:
    """Return the value of `grid` reached by stepping from `start` while the fold errors decrease significantly."""
    index = grid.index(start)
    for step in (-1, 1):
        while 0 <= index + step < len(grid):
            gains = compute_fold_errors(grid[index]) - compute_fold_errors(grid[index + step])
            if gains.mean() <= MIN_T_STATISTIC * gains.std(ddof=1) / len(gains) ** 0.5:
                break
            index += step
    return grid[index]
