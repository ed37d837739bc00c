"""A sparse linear model of each target, fitted by forward selection of landmarks."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from zoo.linalg.solvers import apply_sparse_weights, solve_forward_selection
from zoo.models.family import Family, Params, State
from zoo.models.statistics import Statistic, TrainingStatistics

if TYPE_CHECKING:
    from optuna import Trial


class Sparse(Family):
    """Selects `terms` landmarks with a ridge `penalty` per sample, and zeroes steps whose z^2 is below `threshold`."""

    name = "sparse"
    defaults: ClassVar[Params] = {"ranks": True, "terms": 24, "threshold": 4.0, "penalty": 0.02}
    domain_shift_defaults: ClassVar[Params] = {"penalty": 0.5}
    param_minimums: ClassVar[Params] = {"terms": 1, "threshold": 0.0, "penalty": 0.0}
    per_target_keys = ("mean", "chosen", "weights")

    def space(self, trial: Trial) -> Params:
        return {
            "terms": trial.suggest_int("terms", 4, 64, log=True),
            "threshold": trial.suggest_float("threshold", 0, 12),
            "penalty": trial.suggest_float("penalty", 1e-3, 3, log=True),
        }

    def is_enabled_by_default(self, shared: TrainingStatistics) -> bool:
        """The kernel family includes the same forward selection."""
        return False

    def get_required_statistics(self, shared: TrainingStatistics, params: Params) -> set[Statistic]:
        return {Statistic.MOMENTS}

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        moments = shared.moments
        gram = shared.standardised.gram + params["penalty"] * shared.n_samples * np.eye(len(shared.landmarks))
        indices, weights = solve_forward_selection(
            gram, moments.cross, moments.squares, shared.n_samples, params["terms"], params["threshold"]
        )
        return {"mean": moments.mean, "chosen": indices, "weights": weights}

    def predict(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        return apply_sparse_weights(state["chosen"], state["weights"], landmarks) + state["mean"][:, None]
