"""An ensemble's reported scores and intervals must hold on new samples."""

from dataclasses import replace

import numpy as np
import pytest

from tests.tasks import compute_coverage, predict_with_intervals, simulate_task
from zoo import score_raw
from zoo.ensemble import validation_set
from zoo.ensemble.residual_ridge import ResidualKernelRidge

SHIFTED = simulate_task(has_domain_shift=True, n_targets=150)


@pytest.fixture
def skip_pairing_check(monkeypatch):
    """Shuffled targets are normally rejected. Without that check, they must score at chance level."""
    monkeypatch.setattr(validation_set, "validate_pairing", lambda *arrays: None)


def compute_score_on_shuffled_targets(stack):
    scores = []
    for seed in range(10):
        targets = SHIFTED.calibration_set.targets[:, np.random.default_rng(seed).permutation(120)]
        ensemble = SHIFTED.fit("ols,ridge,sparse,knn", replace(SHIFTED.calibration_set, targets=targets), stack)
        scores.append(ensemble.metadata.scores.score_raw)
    return np.mean(scores)


@pytest.mark.parametrize("stack", ["auto", "pick"])
def test_shuffled_targets_score_at_chance_level(stack, skip_pairing_check):
    assert compute_score_on_shuffled_targets(stack) < 0.30


def test_leaky_candidate_scores_above_chance_level(monkeypatch, skip_pairing_check):
    monkeypatch.setattr(ResidualKernelRidge, "get_smoother", lambda self, fold: np.eye(120, 125, dtype=np.float32))
    assert compute_score_on_shuffled_targets("auto") > 0.5


@pytest.mark.parametrize("shifted", [False, True])
def test_scores_and_intervals_hold_on_test_samples(shifted):
    task = simulate_task(has_domain_shift=shifted, n_calibration=400, n_test=400)
    ensemble = task.fit("ridge,kernel")
    prediction, bounds, diagnostics = predict_with_intervals(ensemble, task.test)
    assert ensemble.metadata.scores.score_raw == pytest.approx(
        score_raw(prediction, task.test_targets).mean(), abs=0.015
    )
    assert diagnostics.estimate.score_raw == pytest.approx(score_raw(prediction, task.test_targets).mean(), abs=0.02)
    assert 0.87 < compute_coverage(bounds, task.test_targets) < 0.93


def test_intervals_cover_new_studies_when_the_calibration_set_has_few():
    task, rng = (
        simulate_task(has_domain_shift=True, n_targets=300, n_calibration=120, n_test=600),
        np.random.default_rng(0),
    )
    studies = np.arange(120) // 20
    targets = task.calibration_set.targets + rng.normal(0, 1, (300, 6)).astype(np.float32)[:, studies]
    new_targets = task.test_targets + rng.normal(0, 1, (300, 30))[:, np.arange(600) // 20]
    bounds = predict_with_intervals(
        task.fit("ridge", replace(task.calibration_set, targets=targets, groups=studies)), task.test
    )[1]
    assert 0.85 < compute_coverage(bounds, new_targets) < 0.95


def test_noisier_sample_has_a_lower_self_check_and_wider_intervals():
    task = simulate_task(n_landmarks=200)
    noisy = task.test + np.random.default_rng(0).normal(0, 0.35, task.test.shape).astype(np.float32)
    ensemble = task.fit("ridge")
    (_, bounds, clean), (_, noisy_bounds, degraded) = (
        predict_with_intervals(ensemble, task.test),
        predict_with_intervals(ensemble, noisy),
    )
    assert (degraded.samples["self_check"] < clean.samples["self_check"]).mean() > 0.95
    assert np.mean(noisy_bounds[1] - noisy_bounds[0]) > 1.1 * np.mean(bounds[1] - bounds[0])
    assert degraded.estimate.score_raw < clean.estimate.score_raw - 0.003


def test_noise_genes_are_not_flagged_well_inferred():
    task = simulate_task(n_calibration=200)
    for values in (task.targets, task.calibration_set.targets):
        values[:20] = np.random.default_rng(values.size).normal(8, 1, values[:20].shape)
    flags = task.fit().get_gene_table()["well_inferred"]
    assert flags[:20].sum() <= 1
    assert flags[20:].mean() > 0.8


def test_intervals_cover_a_biased_study_that_passes_as_the_training_platform():
    task, rng = simulate_task(n_landmarks=200, n_targets=200, n_training=500), np.random.default_rng(0)
    landmarks, targets = (
        values + rng.normal(0, 0.8, (200, 1)).astype(np.float32) for values in (task.test, task.test_targets)
    )
    ensemble = task.fit("ridge", None, unlabelled=landmarks)
    assert not ensemble.predict_batch(landmarks).samples["is_cross_platform"].any()
    assert 0.85 < compute_coverage(predict_with_intervals(ensemble, landmarks)[1], targets) < 0.96
