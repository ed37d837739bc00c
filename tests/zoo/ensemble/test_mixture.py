import numpy as np
import pytest

from tests.tasks import simulate_task
from zoo.ensemble.mixture import Mixture, MixturePredictor
from zoo.models.family import Family, fit_family, resolve_families
from zoo.models.statistics import TrainingStatistics

TASK = simulate_task()


class Mean(Family):
    """A user-defined family that implements only the documented methods."""

    name = "mean"

    def fit(self, shared, params, seed):
        return {"means": np.vstack([block.mean(axis=1, keepdims=True) for _, block in shared.target_blocks()])}

    def predict(self, state, landmarks):
        return np.repeat(state["means"], landmarks.shape[1], axis=1)


@pytest.fixture(scope="module")
def models():
    shared, families = TrainingStatistics(TASK.training), resolve_families(["ols", "sparse", "knn", "kernel", Mean])
    return [fit_family(family, shared, {}, 0)[0] for family in families]


@pytest.mark.parametrize("density", [0.1, 1])
def test_prediction_is_the_weighted_sum_and_is_independent_of_the_batch(models, density):
    rng = np.random.default_rng(0)
    weights = {model.family.name: np.float32(rng.normal(size=80) * (rng.random(80) < density)) for model in models}
    offset = np.float32(rng.normal(size=80))
    predictor = MixturePredictor(Mixture(weights, offset), models, models[0].mean, models[0].std)
    expected = offset[:, None] + sum(weights[model.family.name][:, None] * model.predict(TASK.test) for model in models)
    actual = predictor.predict(TASK.test)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    np.testing.assert_allclose(predictor.predict(TASK.test[:, 37:38]), actual[:, 37:38], atol=1e-4)
