"""Kernel ridge regression with a Matern kernel: exact, or with Nystroem's approximation for many samples."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.linalg.gaussian_process import EigenbasisRegression
from zoo.linalg.kernels import centre_kernel, compute_matern_kernel, compute_median_distance, compute_squared_distances
from zoo.linalg.solvers import Spectrum, apply_sparse_weights
from zoo.models.family import Params, State
from zoo.models.feature_ridge import FeatureRidge, compute_landmark_penalty, get_min_penalty
from zoo.models.relevance import estimate_axis_relevance
from zoo.models.statistics import Statistic, TrainingStatistics

if TYPE_CHECKING:
    from optuna import Trial

# Above `TAPER_SAMPLE_COUNT`, four times the samples gain more than half the inducing points lose. So the default count
# falls with the square root of the sample count, which limits the growth of the fit time.
DEFAULT_INDUCING_COUNT, MIN_DEFAULT_INDUCING_COUNT, TAPER_SAMPLE_COUNT = 3000, 1500, 25_000
MAX_TUNED_INDUCING_COUNT = 8000  # The eigendecomposition then takes minutes and 3 GB.
SAMPLES_PER_CLUSTER = 8  # The k-means step uses at most this many samples per inducing point.
LINEAR_PRIOR_VARIANCE = 0.6  # The prior variance of the linear part at a distance of one length scale.
# The variance that the approximation omits acts as a penalty in the exact model. The marginal likelihood compensates
# for it, but under domain shift the minimum penalty is binding, so the minimum is raised by up to this amount.
NYSTROEM_EXTRA_PENALTY = 0.8
MIN_KERNEL_RELEVANCE = 0.05  # Only the linear part uses a principal axis of lower relevance.
MEAN_SAMPLE_COUNT = 500  # Enough to centre the features approximately.
JITTER = 0.01  # Added to the diagonal of the inducing points' kernel, or close points would amplify float32 rounding.


class Kernel(FeatureRidge):
    """`width` is the length scale in median distances, and `anchors` is the number of inducing points.

    With more samples than inducing points, those are k-means centres, and the model is the sum of their kernels and a
    linear function. The penalty makes the linear function vanish as the inducing points approach the samples, so the
    approximate model converges to the exact one.
    """

    name = "kernel"
    defaults: ClassVar[Params] = FeatureRidge.defaults | {"width": 1.25, "anchors": None}
    domain_shift_defaults: ClassVar[Params] = {"width": 0.7, "least_penalty": 0.1, "terms": 0}
    param_minimums: ClassVar[Params] = FeatureRidge.param_minimums | {"width": 0.01, "anchors": 1}
    domain_shift_weight = 0.45
    per_target_keys = ("mean", "weights", "dual", "chosen", "terms")

    def space(self, trial: Trial) -> Params:
        return {
            "width": trial.suggest_float("width", 0.4, 4, log=True),
            "least_penalty": trial.suggest_float("least_penalty", 1e-3, 1, log=True),
            "terms": trial.suggest_int("terms", 0, 32, step=8),
        }

    def get_larger_params(self, shared: TrainingStatistics, params: Params) -> Params | None:
        count, max_count = _get_inducing_count(shared, params), min(shared.n_final_samples, MAX_TUNED_INDUCING_COUNT)
        is_at_maximum = count >= min(max_count, shared.n_samples)
        return None if is_at_maximum else params | {"anchors": min(count * 3 // 2, max_count)}

    def get_required_statistics(self, shared: TrainingStatistics, params: Params) -> set[Statistic]:
        is_exact = shared.n_samples <= _get_inducing_count(shared, params)
        return set() if is_exact else super().get_required_statistics(shared, params)

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        omitted_fraction = 1 - _get_inducing_count(shared, params) / shared.n_samples
        if omitted_fraction <= 0:
            return _fit_exact(shared, params)
        extra_penalty = NYSTROEM_EXTRA_PENALTY * omitted_fraction**0.5 if shared.has_domain_shift else 0
        return super().fit(shared, params | {"least_penalty": params["least_penalty"] + extra_penalty}, seed)

    def predict(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        if "dual" not in state:
            return super().predict(state, landmarks)
        points = (state["emphasis"] * landmarks).T.astype(np.float64)
        kernel = compute_matern_kernel(state["anchors"].astype(np.float64), points, state["width"])
        values = state["dual"] @ centre_kernel(kernel, state["level"])
        values += state["mean"][:, None]
        if "terms" in state:
            values += apply_sparse_weights(state["chosen"], state["terms"], landmarks)
        return values

    def fit_features(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        count, axes = _get_inducing_count(shared, params), _compute_projection(shared)
        subsample = np.random.default_rng(seed).permutation(shared.n_samples)[: SAMPLES_PER_CLUSTER * count]
        points = shared.landmarks.take(subsample, axis=1).T @ axes.T
        centres, length_scale = _run_kmeans_step(points, count), params["width"] * compute_median_distance(points)
        kernel = compute_matern_kernel(centres, points[get_strided_slice(len(points), MEAN_SAMPLE_COUNT)], length_scale)
        return {"axes": axes, "model": {"anchors": centres, "width": length_scale, "level": kernel.mean(axis=1)}}

    def compute_features(self, model: State, points: np.ndarray) -> np.ndarray:
        """Return the kernel minus its approximate row means, which would otherwise dominate the float32 sums."""
        kernel = compute_matern_kernel(model["anchors"], points.T, model["width"])
        kernel -= model["level"][:, None]
        return kernel

    def compute_sample_weights(self, shared: TrainingStatistics) -> np.ndarray:
        """Return equal weights, as in the exact model. Unequal ones gain under .0003 with a kernel."""
        return np.ones(shared.n_samples, np.float32)

    def compute_penalty_matrix(self, state: State, shared: TrainingStatistics, gram: np.ndarray) -> np.ndarray:
        """For f(x) = b x + a k(x), penalise the kernel norm of f's interpolant at the inducing points, and b by ridge.

        With K the kernel of the inducing points and Z their landmarks, that norm is (K a + Z b)^T K^-1 (K a + Z b).
        """
        from scipy.linalg import solve

        centres, length_scale = state["model"]["anchors"].astype(np.float64), state["model"]["width"]
        axes = state["axes"].astype(np.float64)
        kernel = compute_matern_kernel(centres, centres, length_scale) + JITTER * np.eye(len(centres))
        landmarks = centres @ solve(axes @ axes.T, axes, assume_a="pos")
        prior_variances = LINEAR_PRIOR_VARIANCE * (_get_feature_weights(shared)[:, 0] / length_scale) ** 2
        linear_block = landmarks.T @ solve(kernel, landmarks, assume_a="pos")
        linear_block += compute_landmark_penalty(shared, prior_variances)
        return np.block([[linear_block, landmarks.T], [landmarks, kernel]])


def _get_inducing_count(shared: TrainingStatistics, params: Params) -> int:
    taper = min(TAPER_SAMPLE_COUNT / shared.n_final_samples, 1) ** 0.5
    return params["anchors"] or max(round(DEFAULT_INDUCING_COUNT * taper), MIN_DEFAULT_INDUCING_COUNT)


def _get_feature_weights(shared: TrainingStatistics) -> np.ndarray:
    """Return weights halfway between standardised and raw distances, as low-variance landmarks are noisier."""
    return np.sqrt(shared.standardised.std)


def _compute_projection(shared: TrainingStatistics) -> np.ndarray:
    """Return a projection that scales each principal axis by its relevance, then gives the exact model's distances."""
    relevance = estimate_axis_relevance(shared)
    axes = shared.standardised.get_principal_axes(int((relevance >= MIN_KERNEL_RELEVANCE).sum()))
    triangle = np.linalg.qr(_get_feature_weights(shared) * axes.T, "r")
    return (triangle * np.sqrt(relevance[: len(axes)]) @ axes).astype(np.float32)


def _run_kmeans_step(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the centres after one k-means step from the first of the shuffled `points`. More steps gain nothing."""
    centres = points[:n_clusters]
    sums, counts = centres.copy(), np.ones(n_clusters, np.float32)
    for batch in np.array_split(points[n_clusters:], SAMPLES_PER_CLUSTER):
        nearest = compute_squared_distances(batch, centres).argmin(axis=1)
        np.add.at(sums, nearest, batch)
        np.add.at(counts, nearest, 1)
    return sums / counts[:, None]


def _fit_exact(shared: TrainingStatistics, params: Params) -> State:
    """Return the state of exact kernel ridge. Centring the kernel and the targets fits the intercept."""
    feature_weights = _get_feature_weights(shared)
    points = np.ascontiguousarray((feature_weights * shared.landmarks).T)
    length_scale = params["width"] * compute_median_distance(points)
    kernel = compute_matern_kernel(points.astype(np.float64), points.astype(np.float64), length_scale)
    row_means = kernel.mean(axis=1)
    spectrum = Spectrum.from_matrix(centre_kernel(kernel, row_means))
    vectors = spectrum.vectors - spectrum.vectors.mean(axis=0)  # Removes rounding error along the constant vector.
    mean, targets = np.empty(shared.n_targets, np.float32), np.empty((shared.n_targets, len(points)), np.float32)
    for genes, block in shared.target_blocks():
        mean[genes] = block.mean(axis=1, dtype=np.float64)
        block -= mean[genes, None]
        np.matmul(block, vectors, out=targets[genes])
    landmarks = shared.landmarks @ vectors
    regression = EigenbasisRegression(spectrum.values, targets, landmarks, np.zeros_like(mean), len(points))
    indices, sparse_weights, dual = regression.solve(get_min_penalty(shared, params), params["terms"])
    state = {"anchors": points, "emphasis": feature_weights, "width": length_scale, "level": row_means, "mean": mean}
    if params["terms"]:
        state |= {"chosen": indices, "terms": sparse_weights}
    return state | {"dual": np.matmul(dual, vectors.T, out=targets)}
