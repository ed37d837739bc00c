"""Ordinary least squares with an intercept: the Connectivity Map's baseline."""

from typing import ClassVar

import numpy as np

from zoo.linalg.solvers import Spectrum
from zoo.linalg.standardisation import StandardisedLandmarks
from zoo.models.family import Family, Params, State
from zoo.models.statistics import Statistic, TrainingStatistics


class LinearFamily(Family):
    """A family whose state has an intercept "mean" of shape (n_targets,) and "weights" of (n_targets, n_inputs)."""

    per_target_keys: ClassVar[tuple[str, ...]] = ("mean", "weights")

    def get_required_statistics(self, shared: TrainingStatistics, params: Params) -> set[Statistic]:
        return {Statistic.MOMENTS}

    def compute_inputs(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        """Return the inputs of the linear model, with shape (n_inputs, n_samples). The landmarks come first."""
        return landmarks

    def predict(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        values = state["weights"] @ self.compute_inputs(state, landmarks)
        values += state["mean"][:, None]
        return values


class Ols(LinearFamily):
    """With fewer samples than landmarks, this is the minimum-norm solution for the unstandardised landmarks."""

    name = "ols"

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        weights = shared.moments.cross @ _invert_gram(shared.standardised)
        return {"mean": shared.moments.mean, "weights": weights.astype(np.float32)}


def _invert_gram(standardised: StandardisedLandmarks) -> np.ndarray:
    """Return the generalised inverse of the Gram matrix that minimises the norm of the unstandardised weights."""
    std = standardised.std.astype(np.float64)
    spectrum = Spectrum.from_matrix(std * standardised.gram * std.T)
    vectors = std * spectrum.vectors
    return (vectors * spectrum.invert_values()) @ vectors.T
