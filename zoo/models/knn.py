"""A weighted mean of the training samples with the most similar landmarks, as in the contest's winning entry."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.sparse import csr_array

from zoo.metrics.ranks import compute_row_norms
from zoo.models.family import Params, State
from zoo.models.feature_ridge import FeatureFamily, split_into_batches
from zoo.models.statistics import Statistic, TrainingStatistics
from zoo.parallel import map_row_chunks

if TYPE_CHECKING:
    from optuna import Trial

MAX_EXACT_VALUE_COUNT = 60_000_000  # The exact model stores every training target.
SEARCH_COMPONENT_COUNT = 64  # The approximate model searches for neighbours in this many principal components.
MAX_HOLDOUT_COUNT, HOLDOUT_FRACTION = 2000, 1 / 8  # The samples on which the approximate model estimates its slopes.
MAX_SLOPE = 1.5  # A mean of neighbours is shrunk towards zero, but a larger slope than this is sampling error.


class Knn(FeatureFamily):
    """Averages `neighbours` samples.

    Above `MAX_EXACT_VALUE_COUNT`, the model is ridge plus the neighbours' mean residuals in the target components.
    """

    name = "knn"
    defaults: ClassVar[Params] = {"ranks": True, "neighbours": 40}
    param_minimums: ClassVar[Params] = {"neighbours": 1}
    domain_shift_weight = 0.1

    def space(self, trial: Trial) -> Params:
        return {"neighbours": trial.suggest_int("neighbours", 8, 300, log=True)}

    def get_required_statistics(self, shared: TrainingStatistics, params: Params) -> set[Statistic]:
        return set() if _is_exact(shared) else {Statistic.MOMENTS, Statistic.COMPONENTS}

    def is_enabled_by_default(self, shared: TrainingStatistics) -> bool:
        """Only the exact model improves the ensemble, and only under domain shift."""
        return shared.has_domain_shift and _is_exact(shared)

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        if _is_exact(shared):
            targets = np.empty((shared.n_samples, shared.n_targets), np.float32)
            for genes, block in shared.target_blocks():
                targets[:, genes] = block.T
            return {"exact": _build_index(shared.landmarks, targets, params)}
        axes = shared.standardised.get_principal_axes(SEARCH_COMPONENT_COUNT)
        points, residuals = axes @ shared.landmarks, shared.compute_component_residuals()
        n_holdout = min(MAX_HOLDOUT_COUNT, max(int(HOLDOUT_FRACTION * shared.n_samples), 1))
        holdout, indexed = np.split(np.random.default_rng(seed).permutation(shared.n_samples), [n_holdout])
        model = _build_index(points[:, indexed], residuals.T[indexed], params)
        predicted = self.compute_features(model, points[:, holdout])
        slopes = np.vecdot(predicted, residuals[:, holdout]) / np.maximum(np.vecdot(predicted, predicted), 1e-12)
        weights = np.hstack([shared.solve_ridge(), shared.target_components.basis * slopes.clip(0, MAX_SLOPE)])
        return {"mean": shared.moments.mean, "weights": weights, "axes": axes, "model": model}

    def predict(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        if "exact" not in state:
            return super().predict(state, landmarks)
        return np.ascontiguousarray(self.compute_features(state["exact"], landmarks))

    def select_targets(self, state: State, indices: np.ndarray) -> State | None:
        if "exact" not in state:
            return super().select_targets(state, indices)
        return {"exact": state["exact"] | {"values": state["exact"]["values"].take(indices, axis=1)}}

    def compute_features(self, model: State, points: np.ndarray) -> np.ndarray:
        batches = split_into_batches(points.shape[1], len(model["profiles"]))
        return np.vstack([_weigh_neighbours(model, points[:, samples]) @ model["values"] for samples in batches]).T


def _is_exact(shared: TrainingStatistics) -> bool:
    return shared.n_final_samples * shared.n_targets <= MAX_EXACT_VALUE_COUNT


def _build_index(points: np.ndarray, values: np.ndarray, params: Params) -> State:
    """Return a model that averages the rows of `values`, for `points` of shape (n_dimensions, n_samples)."""
    return {"profiles": _normalise_samples(points), "values": values, "neighbours": params["neighbours"]}


def _normalise_samples(points: np.ndarray) -> np.ndarray:
    """Return the columns of `points` as rows of unit norm, whose dot products are cosine similarities."""
    return (points.T / compute_row_norms(points.T)[:, None]).astype(np.float32, order="C")


def _weigh_neighbours(model: State, points: np.ndarray) -> csr_array:
    """Return weights of shape (n_samples, n_indexed), whose rows sum to 1.

    A weight is proportional to the neighbour's similarity minus that of the nearest excluded sample, so the order in
    which ties are broken has no effect.
    """
    similarity = _normalise_samples(points) @ model["profiles"].T
    count = min(model["neighbours"] + 1, similarity.shape[1])
    nearest = np.empty((len(similarity), count), np.intp)

    def find_nearest(samples: slice) -> None:
        nearest[samples] = np.argpartition(similarity[samples], -count, axis=1)[:, -count:]

    map_row_chunks(find_nearest, similarity.shape)
    weights = np.take_along_axis(similarity, nearest, axis=1)
    weights = weights - weights.min(axis=1, keepdims=True) + np.float32(1e-9)
    weights /= weights.sum(axis=1, keepdims=True)
    return csr_array((weights.ravel(), nearest.ravel(), np.arange(len(nearest) + 1) * count), shape=similarity.shape)
