"""Each solver against a direct computation."""

import numpy as np
from scipy.linalg import null_space
from sklearn.linear_model import Ridge

from tests.tasks import simulate_task
from zoo.linalg.gaussian_process import PENALTY_FACTORS, EigenbasisRegression
from zoo.linalg.solvers import Spectrum, apply_sparse_weights, solve_forward_selection, solve_ridge_gcv
from zoo.linalg.standardisation import StandardisedLandmarks

N_INPUTS, N_TARGETS, N_SAMPLES = 20, 30, 90
TASK = simulate_task(n_landmarks=N_INPUTS, n_targets=N_TARGETS, n_training=N_SAMPLES)
INPUTS = StandardisedLandmarks(TASK.landmarks).values.astype(np.float64)
TARGETS = (TASK.targets - TASK.targets.mean(axis=1, keepdims=True)).astype(np.float64)
GRAM, CROSS, SQUARES = INPUTS @ INPUTS.T, np.float32(TARGETS @ INPUTS.T), np.float32((TARGETS**2).sum(axis=1))


def test_ridge_selects_each_penalty_by_generalised_cross_validation():
    penalties = np.array([0.3, 10, 100, 1000])
    weights = np.array([Ridge(penalty).fit(INPUTS.T, TARGETS.T).coef_ for penalty in penalties])
    dof = np.array([np.trace(np.linalg.solve(GRAM + penalty * np.eye(N_INPUTS), GRAM)) for penalty in penalties])
    best = (((TARGETS - weights @ INPUTS) ** 2).sum(axis=2).T / (N_SAMPLES - 2 - dof) ** 2).argmin(axis=1)
    assert len(set(best)) > 1
    actual = solve_ridge_gcv(Spectrum.from_matrix(GRAM), CROSS, SQUARES, N_SAMPLES, penalties)
    np.testing.assert_allclose(actual, weights[best, np.arange(N_TARGETS)], atol=1e-4)


def test_forward_selection_equals_greedy_least_squares():
    indices, weights = solve_forward_selection(GRAM, CROSS, SQUARES, N_SAMPLES, 3, 0)
    predictions = apply_sparse_weights(indices, weights, INPUTS)
    for target, actual_indices, prediction in zip(TARGETS, indices, predictions, strict=True):
        expected = []
        for _ in range(3):
            fits = {i: np.linalg.lstsq(INPUTS[[*expected, i]].T, target) for i in range(N_INPUTS) if i not in expected}
            expected.append(min(fits, key=lambda i: fits[i][1]))
        assert list(actual_indices) == expected
        np.testing.assert_allclose(prediction, fits[expected[-1]][0] @ INPUTS[expected], atol=1e-4)


def test_selected_penalties_maximise_the_marginal_likelihood():
    contrasts = null_space(np.ones((1, N_SAMPLES)))
    prior, targets = contrasts.T @ INPUTS.T @ INPUTS @ contrasts / 80, TARGETS @ contrasts
    penalties, log_likelihoods = 0.01 * PENALTY_FACTORS, []
    for penalty in penalties:
        covariance = prior + penalty * np.eye(N_SAMPLES - 1)
        scales = np.einsum("gi,ig->g", targets, np.linalg.solve(covariance, targets.T)) / (N_SAMPLES - 1)
        log_likelihoods.append(-(N_SAMPLES - 1) * np.log(scales) - np.linalg.slogdet(covariance)[1])
    spectrum = Spectrum.from_matrix(prior)
    coordinates, residuals = np.hsplit(targets @ spectrum.vectors, [N_INPUTS])
    residual_squares = (residuals**2).sum(axis=1)
    regression = EigenbasisRegression(spectrum.values[:N_INPUTS], coordinates, None, residual_squares, N_SAMPLES)
    actual = regression.select_penalties(coordinates, residual_squares, 0.01)
    np.testing.assert_allclose(actual, penalties[np.argmax(log_likelihoods, axis=0)])


def test_pooling_increases_the_prior_variance_along_a_direction_that_the_targets_share():
    rng = np.random.default_rng(0)
    direction = np.full(10, 10**-0.5)
    targets = np.float32(rng.normal(size=(500, 10)) + 10 * rng.normal(size=(500, 1)) * direction)
    identity = np.eye(10, dtype=np.float32)
    regression = EigenbasisRegression(identity.diagonal(), targets, identity, np.full(500, 989, np.float32), 1000)
    pooled, rotation = regression.pool_prior(0.01)
    assert abs(rotation[:, 0] @ direction) > 0.99
    assert pooled.eigenvalues[0] > 5 * pooled.eigenvalues[1]
    np.testing.assert_allclose(pooled.targets @ rotation.T, targets, atol=1e-3)
