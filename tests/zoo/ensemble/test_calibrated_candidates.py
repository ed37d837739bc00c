"""The candidates that are fitted to a calibration set."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from zoo import score_raw
from zoo.ensemble.calibrated_candidates import CalibratedCandidates
from zoo.ensemble.residual_ridge import ResidualKernelRidge, predict_residuals
from zoo.ensemble.smoother import compute_out_of_fold_smoother, compute_precision
from zoo.ensemble.stacking import fit_stack
from zoo.ensemble.tail_shrinkage import TailShrinkage
from zoo.metrics.contest import Scorer

FOLDS = np.arange(60) % 5


def draw_normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def apply_mixture(mixture, bases, landmarks):
    values = mixture.offset[:, None] + sum(weights[:, None] * bases[name] for name, weights in mixture.weights.items())
    return values + (predict_residuals(mixture.residual_model, landmarks) if mixture.residual_model else 0)


@pytest.mark.parametrize("excluded_fold", [None, 1])
def test_smoother_matches_a_direct_fit_of_each_fold(excluded_fold):
    features, values = draw_normal(0, 60, 8).astype(float), draw_normal(1, 60)
    train_mask = (FOLDS[:, None] != np.arange(5)) & (excluded_fold != FOLDS)[:, None]
    smoother = compute_out_of_fold_smoother(compute_precision(features @ features.T, 0.7), FOLDS, train_mask)
    deviations, offsets = np.split(values @ smoother, [60])
    for fold, is_training in enumerate(train_mask.T):
        expected = Ridge(0.7).fit(features[is_training], values[is_training]).predict(features)
        assert offsets[fold] == pytest.approx(expected.mean(), abs=1e-5)
        np.testing.assert_allclose(deviations[fold == FOLDS], expected[fold == FOLDS] - expected.mean(), atol=1e-5)


def test_prediction_is_independent_of_the_targets_of_its_fold_and_of_the_excluded_fold():
    base = draw_normal(0, 20, 60)
    ridge = ResidualKernelRidge(draw_normal(1, 10, 60), draw_normal(2, 20, 60), FOLDS, base, is_heterogeneous=True)
    candidates = CalibratedCandidates({"a": base}, ridge)
    deviations, offsets = candidates.predict(slice(None), excluded_fold=1)
    ridge.targets = ridge.targets + 3 * draw_normal(3, 20, 60) * (FOLDS < 2)
    new_deviations, new_offsets = candidates.predict(slice(None), excluded_fold=1)
    np.testing.assert_allclose(new_deviations[..., FOLDS == 0], deviations[..., FOLDS == 0], atol=1e-4)
    np.testing.assert_allclose(new_offsets[..., 0], offsets[..., 0], atol=1e-4)
    assert (np.abs(new_deviations - deviations)[..., FOLDS == 2].max(axis=(1, 2)) > 0.01).all()


def test_mixture_is_the_weighted_sum_of_its_candidates():
    landmarks, y_true = draw_normal(0, 8, 60), draw_normal(1, 30, 60) + 5
    bases = {"a": y_true + draw_normal(2, 30, 60), "b": y_true + 2 * draw_normal(3, 30, 60)}
    candidates = CalibratedCandidates(bases, ResidualKernelRidge(landmarks, y_true, FOLDS, bases["a"], False))

    def predict_with_weights(weights):
        return apply_mixture(candidates.make_mixture(weights.astype(np.float32)), bases, landmarks)

    weights = np.random.default_rng(0).dirichlet(np.ones(4), 30)
    individual = np.array([predict_with_weights(np.tile(row, (30, 1))) for row in np.eye(4)])
    np.testing.assert_allclose(predict_with_weights(weights), np.einsum("gc,cgs->gs", weights, individual), atol=1e-3)
    np.testing.assert_allclose(individual.mean(axis=2), np.tile(y_true.mean(axis=1), (4, 1)), atol=1e-3)


def test_tail_shrinkage_shortens_tails_preserves_order_and_is_invertible():
    values = np.maximum(np.exp(draw_normal(0, 100, 200)) - 0.5, 0)
    values[0] = 4
    transformed, shrinkage = TailShrinkage.fit_transform(values)
    assert (transformed.max(axis=1) < values.max(axis=1))[1:].all()
    np.testing.assert_array_equal(np.argsort(transformed, kind="stable"), np.argsort(values, kind="stable"))
    assert np.abs(shrinkage.inverse_transform(transformed) - values).mean() < 0.02


@pytest.mark.parametrize(("mean", "expected_low"), [(6, 0), (0, -20)])
def test_inverse_has_unit_slope_outside_the_range_and_keeps_expression_non_negative(mean, expected_low):
    _, shrinkage = TailShrinkage.fit_transform(mean + draw_normal(0, 5, 200))
    low, high, higher = shrinkage.inverse_transform(mean + np.tile(np.float32([-20, 10, 20]), (5, 1))).T
    np.testing.assert_allclose(higher - high, 10, atol=0.01)
    np.testing.assert_allclose(low, expected_low, atol=1.5 if expected_low else 0.02)


def fit_on_other_platform(n_calibration, base_noise, test_factors):
    """Return the stack's and the base's predictions and the noiseless targets of the test samples, then `y_true`."""
    landmark_loadings, target_loadings = draw_normal(0, 60, 8) / 3, draw_normal(1, 100, 8) / 3
    factors = np.hstack([draw_normal(2, 8, n_calibration), test_factors])
    n_samples, calibration, test = factors.shape[1], slice(n_calibration), slice(n_calibration, None)
    landmarks = landmark_loadings @ factors + draw_normal(3, 60, n_samples) / 2
    signal = 20 + 1.5 * target_loadings @ factors
    base = target_loadings @ np.linalg.pinv(landmark_loadings) @ landmarks + base_noise * draw_normal(4, 100, n_samples)
    y_true, groups = (signal + draw_normal(5, 100, n_samples) / 2)[:, calibration], np.arange(n_calibration)
    ridge = ResidualKernelRidge(landmarks[:, calibration], y_true, groups % 5, base[:, calibration], True)
    candidates = CalibratedCandidates({"ols": base[:, calibration]}, ridge)
    mixture = fit_stack(candidates, y_true, groups, "auto", None, Scorer(y_true), None, {}).mixture
    prediction = ridge.tail_shrinkage.inverse_transform(apply_mixture(mixture, {"ols": base}, landmarks))
    return prediction[:, test], base[:, test], signal[:, test], y_true


@pytest.mark.parametrize("dose", [-8, 20])
def test_treatment_effect_is_extrapolated_beyond_the_calibration_range(dose):
    controls = draw_normal(6, 8, 40)
    factors = np.hstack([controls, controls + dose * np.eye(8, 1, dtype=np.float32)])
    prediction, _, signal, y_true = fit_on_other_platform(150, 0.3, factors)
    effect, true_effect = (values[:, 40:].mean(axis=1) - values[:, :40].mean(axis=1) for values in (prediction, signal))
    is_large = np.abs(true_effect) > 1.5 * np.ptp(y_true, axis=1) / 2
    assert is_large.sum() > 10
    assert 0.75 < np.median(effect[is_large] / true_effect[is_large]) < 1.25  # The ratio for a small dose is .8.
    treated_mean = prediction[:, 40:].mean(axis=1)
    assert ((treated_mean < y_true.min(axis=1)) | (y_true.max(axis=1) < treated_mean))[is_large].mean() > 0.7


@pytest.mark.parametrize(("base_noise", "min_gain"), [(0, -0.001), (0.5, 0.03)])
def test_fifty_calibration_samples_do_not_degrade_a_single_family(base_noise, min_gain):
    prediction, base, signal, _ = fit_on_other_platform(50, base_noise, draw_normal(6, 8, 300))
    assert score_raw(prediction, signal).mean() > score_raw(base, signal).mean() + min_gain


@pytest.mark.parametrize("method", ["auto", "pick"])
@pytest.mark.parametrize("is_heterogeneous", [False, True])
@pytest.mark.parametrize("n_genes", [1, 4])
def test_minimal_set_with_constant_genes_and_duplicates_gives_finite_results(method, is_heterogeneous, n_genes):
    groups, landmarks, y_true = np.array([0] * 8 + [1, 2]), draw_normal(0, 3, 10), draw_normal(1, n_genes, 10)
    landmarks[:, 1], y_true[1:2], y_true[2:3, :8] = landmarks[:, 0], 7, 0
    bases = {"ols": y_true + draw_normal(2, n_genes, 10), "constant": np.full_like(y_true, 3)}
    ridge = ResidualKernelRidge(landmarks, y_true, groups, bases["ols"], is_heterogeneous)
    candidates = CalibratedCandidates(bases, ridge)
    result = fit_stack(candidates, y_true, groups, method, None, Scorer(y_true), bases["constant"], {})
    assert np.abs(result.values).max() < 30
    assert np.abs(apply_mixture(result.mixture, bases, landmarks)).max() < 30
    assert np.isfinite([[row["score_raw"], row["mae"], row["low"]] for row in result.leaderboard]).all()
