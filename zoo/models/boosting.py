"""Gradient-boosted trees fitted to the target components. Each split, made soft, is a feature."""

import json
import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.models.family import Params, State
from zoo.models.feature_ridge import FeatureRidge, compute_rms
from zoo.models.statistics import TrainingStatistics

if TYPE_CHECKING:
    from optuna import Trial
    from xgboost import Booster

OUTPUT_COMPONENT_COUNT = 32  # The trees are fitted to this many leading target components.
MAX_SAMPLE_COUNT = 20_000  # Enough to find a few thousand splits. Their weights are then fitted on all samples.
MAX_TUNED_SPLIT_COUNT = 6000  # The eigendecomposition then takes a minute.
BOOSTER_PARAMS = {
    "multi_strategy": "multi_output_tree",
    "base_score": 0,
    "max_bin": 32,
    "min_child_weight": 10,
    "colsample_bynode": 0.2,  # Decorrelates the trees.
}


class Boosting(FeatureRidge):
    """Fits about `splits` splits, in trees of `depth`, on the landmarks' first `components` principal components.

    `rate` is the learning rate. Expression varies smoothly, so each split is a sigmoid whose width is `softness` times
    the standard deviation of its component.
    """

    name = "xgboost"
    defaults: ClassVar[Params] = FeatureRidge.defaults | {
        "splits": 1200,
        "components": 32,
        "depth": 5,
        "rate": 0.1,
        "softness": 1.0,
    }
    param_minimums: ClassVar[Params] = FeatureRidge.param_minimums | {
        "splits": 1,
        "components": 1,
        "depth": 1,
        "rate": 0.0,
        "softness": 0.01,
    }

    def space(self, trial: Trial) -> Params:
        return {
            "depth": trial.suggest_int("depth", 3, 7),
            "rate": trial.suggest_float("rate", 0.02, 0.5, log=True),
            "softness": trial.suggest_float("softness", 0.2, 3, log=True),
            "least_penalty": trial.suggest_float("least_penalty", 1e-3, 3, log=True),
        }

    def get_larger_params(self, shared: TrainingStatistics, params: Params) -> Params | None:
        max_count = min(shared.n_samples, MAX_TUNED_SPLIT_COUNT)
        return params | {"splits": min(params["splits"] * 3 // 2, max_count)} if params["splits"] < max_count else None

    def is_enabled_by_default(self, shared: TrainingStatistics) -> bool:
        """It scores below the kernel, and does not improve a blend."""
        return False

    def fit_features(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        import xgboost

        axes = shared.standardised.get_principal_axes(params["components"])
        subsample = get_strided_slice(shared.n_samples, MAX_SAMPLE_COUNT)
        points = axes @ shared.landmarks[:, subsample]
        outputs = shared.target_components.scores[:OUTPUT_COMPONENT_COUNT, subsample].T
        n_rounds = math.ceil(min(params["splits"], shared.n_samples) / (2 ** params["depth"] - 1))
        booster_params = BOOSTER_PARAMS | {"max_depth": params["depth"], "eta": params["rate"], "seed": seed}
        booster = xgboost.train(booster_params, xgboost.DMatrix(points.T, outputs / compute_rms(outputs)), n_rounds)
        splits = _extract_splits(booster)
        widths = params["softness"] * points.std(axis=1)[splits["input"]]
        return {"axes": axes, "model": splits | {"sharpness": 1 / widths}}

    def compute_features(self, model: State, points: np.ndarray) -> np.ndarray:
        """Return each split's soft decision, times the probability that the sample reaches the split.

        The decision is tanh(sharpness x (input - threshold)), from -1 (left) to 1 (right).
        """
        margins = (points[model["input"]] - model["threshold"][:, None]) * model["sharpness"][:, None]
        features = np.tanh(margins.astype(np.float32))
        probabilities = np.ones_like(features)
        for depth in range(1, model["depth"].max(initial=0) + 1):
            rows = np.flatnonzero(model["depth"] == depth)
            parents, branches = model["parent"][rows], model["side"][rows, None].astype(np.float32)
            probabilities[rows] = (probabilities[parents] + branches * features[parents]) / 2
            features[rows] *= probabilities[rows]
        return features


def _extract_splits(booster: Booster) -> State:
    """Return arrays with one element per split, which do not depend on the version of XGBoost.

    The keys are "input" (the feature index), "threshold", "depth", "parent" (the index of the parent split) and
    "side" (-1 on the parent's left branch, 1 on its right).
    """
    rows: list[tuple[int, float, int, int, int]] = []
    for tree in json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        positions = {0: (0, 0, 0)}  # Maps a node to its depth, parent and side.
        for node in np.flatnonzero(np.array(tree["left_children"]) >= 0).tolist():  # Parents precede their children.
            child_depth = positions[node][0] + 1
            positions[tree["left_children"][node]] = child_depth, len(rows), -1
            positions[tree["right_children"][node]] = child_depth, len(rows), 1
            rows.append((tree["split_indices"][node], tree["split_conditions"][node], *positions[node]))
    columns = zip(("input", "threshold", "depth", "parent", "side"), np.array(rows).reshape(-1, 5).T, strict=True)
    return {key: column if key == "threshold" else column.astype(np.int32) for key, column in columns}
