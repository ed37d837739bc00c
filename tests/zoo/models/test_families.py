"""The algebra of each built-in family against a direct computation."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from tests.tasks import simulate_task
from zoo import score_raw
from zoo.data import training
from zoo.data.training import TrainingData
from zoo.linalg import gaussian_process
from zoo.linalg.kernels import compute_matern_kernel
from zoo.models import feature_ridge, relevance
from zoo.models.family import fit_family
from zoo.models.kernel import Kernel
from zoo.models.knn import Knn
from zoo.models.ols import Ols
from zoo.models.statistics import TrainingStatistics

N_SAMPLES = 90
TASK = simulate_task(n_landmarks=20, n_targets=30, n_training=N_SAMPLES)
FIXED_PENALTY_PARAMS = {"ranks": False, "terms": 0, "least_penalty": 0.05}


class Quadratic(feature_ridge.FeatureRidge):
    """Uses the squared landmarks as features, and the identity as the penalty matrix."""

    name = "quadratic"

    def fit_features(self, shared, params, seed):
        return {"model": {}}

    def compute_features(self, model, points):
        return points**2

    def compute_penalty_matrix(self, state, shared, gram):
        return np.eye(len(gram))


@pytest.fixture
def fixed_penalty(monkeypatch):
    monkeypatch.setattr(gaussian_process, "PENALTY_FACTORS", np.ones(1, np.float32))
    monkeypatch.setattr(gaussian_process, "MIN_POOLING_STEP", 2)


def fit(family, params, data=TASK.training):
    return fit_family(family, TrainingStatistics(data), params, 0)[0]


@pytest.mark.parametrize("n_samples", [N_SAMPLES, 12])
def test_ols_is_the_minimum_norm_least_squares_solution(n_samples):
    landmarks, targets = TASK.landmarks[:, :n_samples], TASK.targets[:, :n_samples]
    actual = fit(Ols(), {}, TrainingData.from_arrays(landmarks, targets)).predict(TASK.test)
    expected = LinearRegression().fit(landmarks.T.astype(float), targets.T).predict(TASK.test.T).T
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_feature_ridge_equals_weighted_ridge_on_landmarks_and_features(fixed_penalty, monkeypatch, fits_in_memory):
    """The components span all 30 targets, so the streamed fit differs only by its second ridge on the landmarks."""
    monkeypatch.setattr(training, "MAX_IN_MEMORY_VALUE_COUNT", 10**6 if fits_in_memory else 10)
    monkeypatch.setattr(feature_ridge, "SAMPLE_CHUNK_SIZE", 40)
    fitted = fit(Quadratic(), FIXED_PENALTY_PARAMS | {"least_penalty": 5.0})
    inputs, test_inputs = (
        np.vstack([(values - fitted.mean) / fitted.std, ((values - fitted.mean) / fitted.std) ** 2]).T.astype(float)
        for values in (TASK.landmarks, TASK.test)
    )
    ridge = Ridge(5.0).fit(
        inputs, TASK.targets.T, Quadratic().compute_sample_weights(TrainingStatistics(TASK.training))
    )
    np.testing.assert_allclose(
        fitted.predict(TASK.test), ridge.predict(test_inputs).T, atol=2e-3 if fits_in_memory else 0.1
    )


def test_exact_kernel_solves_kernel_ridge_with_an_intercept(fixed_penalty):
    fitted = fit(Kernel(), FIXED_PENALTY_PARAMS)
    points, length_scale = fitted.state["anchors"].astype(np.float64), fitted.state["width"]
    test_points = (fitted.state["emphasis"] * (TASK.test - fitted.mean) / fitted.std).T.astype(np.float64)
    covariance = compute_matern_kernel(points, points, length_scale) + 0.05 * np.eye(N_SAMPLES)
    system = np.block([[covariance, np.ones((N_SAMPLES, 1))], [np.ones(N_SAMPLES), 0]])
    dual, intercept = np.hsplit(np.linalg.solve(system, np.vstack([TASK.targets.T, np.zeros(30)])).T, [N_SAMPLES])
    expected = dual @ compute_matern_kernel(points, test_points, length_scale) + intercept
    np.testing.assert_allclose(fitted.predict(TASK.test), expected, atol=1e-3)


def test_nystroem_kernel_converges_to_the_exact_kernel(monkeypatch):
    monkeypatch.setattr(relevance, "MIN_RELEVANCE", 1)
    exact, fine, coarse = (fit(Kernel(), {"anchors": count, "terms": 0}).predict(TASK.test) for count in (90, 89, 20))
    assert np.abs(fine - exact).mean() < 0.2 * np.abs(coarse - exact).mean()


def test_kernel_accuracy_does_not_drop_when_samples_exceed_the_inducing_points():
    task, scores = simulate_task(n_training=800, n_test=1000), []
    for n_samples in (199, 200, 201, 220, 400, 800):
        fitted = fit(Kernel(), {"anchors": 200}, task.training.select_samples(np.arange(n_samples)))
        scores.append(score_raw(fitted.predict(task.test), task.test_targets).mean())
    assert np.diff(scores).min() > -0.001


def test_one_neighbour_is_the_sample_with_the_highest_cosine_similarity():
    fitted = fit(Knn(), {"neighbours": 1, "ranks": False})
    landmarks, test = ((values - fitted.mean) / fitted.std for values in (TASK.landmarks, TASK.test))
    nearest = (test.T @ landmarks / np.linalg.norm(landmarks, axis=0)).argmax(axis=1)
    np.testing.assert_allclose(fitted.predict(TASK.test), TASK.targets[:, nearest], atol=1e-3)
